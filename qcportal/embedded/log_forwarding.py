"""Forwarding of the database's and the broker's log files to the log of `qcportal serve`.

These services log to files because they may outlive the command that started them.
"""

import logging
import os
import re

from qcportal.embedded.managed_process import ManagedProcess

MAX_LOG_BYTES = 1_000_000
_LEVELS_BY_SEVERITY = {
    "LOG": logging.INFO,
    "ERROR": logging.ERROR,
    "FATAL": logging.ERROR,
    "PANIC": logging.ERROR,
}
# Matches PostgreSQL's prefix (group 1 is the severity), Valkey's prefix, or the empty string.
_LINE_PREFIX_PATTERN = re.compile(r"(?:([A-Z]+):  |\d+:\w \d+ \w+ \d+ [\d:.]+ . )?")


class LogForwarder:
    """Follows the log file of a service, starting at the file's current end."""

    def __init__(self, service: ManagedProcess) -> None:
        self._logger = logging.getLogger(service.name)
        self._path = service.get_path(".log")
        self._offset = self._path.stat().st_size

    def forward_new_lines(self) -> None:
        """Log the lines added since the last call, and empty a file over `MAX_LOG_BYTES`."""
        with self._path.open("a+b") as file:
            file.seek(min(self._offset, file.tell()))
            new_bytes = file.read()
            self._offset = file.tell()
        if self._offset > MAX_LOG_BYTES:
            os.truncate(self._path, 0)
            self._offset = 0
        for line in filter(None, new_bytes.decode(errors="replace").splitlines()):
            _, severity, message = _LINE_PREFIX_PATTERN.split(line, 1)
            self._logger.log(_LEVELS_BY_SEVERITY.get(severity, logging.WARNING), "%s", message)
