"""Detection of errors caused by a full disk."""

import errno
import shutil
from subprocess import SubprocessError

from django.db import OperationalError
from psycopg.errors import DiskFull

from qcportal.errors import SiteError
from qcportal.paths import get_home_directory

MIN_FREE_BYTES = 32 * 2**20  # PostgreSQL's recovery must be able to add WAL segments of 16 MB


def is_disk_full_error(error: BaseException) -> bool:
    """Return whether a full disk caused `error`.

    A database that crashed on a full disk cannot report the cause, so for a service failure this
    checks the free space in the home directory.
    """
    if isinstance(error.__cause__, DiskFull):
        return True
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    is_service_failure = isinstance(error, OperationalError | SiteError | SubprocessError)
    return is_service_failure and shutil.disk_usage(get_home_directory()).free < MIN_FREE_BYTES
