"""The embedded Valkey server, which is Celery's broker."""

from typing import Any

import redis

from qcportal.embedded import paths
from qcportal.embedded.binaries import get_binary_path
from qcportal.embedded.managed_process import ManagedProcess


class ValkeyService(ManagedProcess):
    """Valkey without persistence: a starting worker finds unfinished runs in the database."""

    name = "broker"

    def prepare_launch(self) -> dict[str, Any]:
        """Return the `Popen` keyword arguments for a server on a Unix socket only."""
        socket_options = ["--port", "0", "--unixsocket", paths.BROKER_SOCKET_FILENAME]
        options = [*socket_options, "--save", "", "--loglevel", "warning"]
        return {"args": [get_binary_path("valkey-server"), *options]}

    def is_ready(self) -> bool:
        """Return whether the server responds to PING."""
        try:
            with redis.from_url(paths.get_broker_url().replace("redis+socket", "unix")) as client:
                return bool(client.ping())
        except redis.ConnectionError:
            return False
