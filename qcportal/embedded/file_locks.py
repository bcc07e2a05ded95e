"""File locks (`flock`). The kernel releases them when their holders exit, so none is ever stale."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def lock_file(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[IO[str]]:
    """Lock `path` and yield the open file. A child that inherits the descriptor keeps the lock."""
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield file


def is_file_locked(path: Path) -> bool:
    """Return whether any process holds a shared or exclusive lock on `path`."""
    try:
        with lock_file(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
    except BlockingIOError:
        return True
