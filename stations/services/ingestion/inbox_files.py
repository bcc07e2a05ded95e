"""Read-only access to the watched directory. Symbolic links are never followed."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from stations.services.errors import InvalidRequestError

# Temporary names of files that are being written, and metadata files of file managers.
_IGNORED_NAME_PATTERN = re.compile(
    r"(?is)[.~].*|.*(~|\.(part|partial|filepart|crdownload|te?mp|lock))|thumbs\.db|desktop\.ini"
)


class DirectoryEntry(NamedTuple):
    """A file in the watched directory, with its metadata at the time of listing."""

    parts: tuple[str, ...]  # the path's components, relative to the watched directory
    stat_result: os.stat_result

    @property
    def path(self) -> str:
        """The relative path. Undecodable bytes are escaped, so that the database accepts it."""
        return os.fsencode("/".join(self.parts)).decode(errors="backslashreplace")

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def signature(self) -> str:
        """A string that changes whenever the file is modified."""
        metadata = self.stat_result
        return f"{metadata.st_size} {metadata.st_mtime_ns} {metadata.st_ctime_ns}"


def iterate_files(root: Path, subdirectory: tuple[str, ...] = ()) -> Iterator[DirectoryEntry]:
    """Yield the files under `root` recursively, except temporary ones.

    A directory that cannot be listed is yielded like a file, so that opening it reports the error.
    """
    with os.scandir(root.joinpath(*subdirectory)) as listing:
        entries = [entry for entry in listing if not _IGNORED_NAME_PATTERN.fullmatch(entry.name)]
    for entry in entries:
        try:
            file = DirectoryEntry((*subdirectory, entry.name), entry.stat(follow_symlinks=False))
            if stat.S_ISDIR(file.stat_result.st_mode) and os.access(entry, os.R_OK | os.X_OK):
                yield from iterate_files(root, file.parts)
            else:
                yield file
        except FileNotFoundError:  # the sender renamed it after the listing
            continue


@contextmanager
def open_inbox_file(root: Path, file: DirectoryEntry) -> Iterator[IO[bytes]]:
    """Open `file` for reading, if it is a regular file.

    Each path component is opened separately, so that none can be replaced by a symbolic link.
    """
    if stat.S_ISLNK(file.stat_result.st_mode):
        raise InvalidRequestError("Links are not followed. Put the file itself here.")
    with ExitStack() as stack:
        descriptor = os.open(root, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        try:
            for part in file.parts:
                descriptor = os.open(
                    part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor
                )
                stack.callback(os.close, descriptor)
        except PermissionError as error:
            raise InvalidRequestError("The portal is not allowed to read it.") from error
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise InvalidRequestError("This is not a regular file.")
        yield stack.enter_context(open(descriptor, "rb", closefd=False))
