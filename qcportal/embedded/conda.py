"""Install conda-forge packages into the cache directory, without root.

`./run` executes this file as a script (`conda.py NAME PACKAGE...`) to install the project's Python.
It must therefore run on Python 3.8, and import only the standard library and rattler.
"""

from __future__ import annotations

import asyncio
import fcntl
import os
import shutil
import sys
from pathlib import Path


class CondaInstallError(Exception):
    """The packages could not be resolved, downloaded or extracted."""


def get_cache_directory() -> Path:
    """Return the directory of the downloads that all of a user's sites share.

    Root's default is outside its home, which the account that runs PostgreSQL cannot enter.
    """
    user_cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    default = Path("/var/cache" if os.geteuid() == 0 else user_cache, "qcportal")
    return Path(os.environ.get("QCPORTAL_CACHE") or default).expanduser().resolve()


def install_packages(environment_name: str, packages: list[str]) -> Path:
    """Return the prefix of `environment_name`, installing `packages` (match specs) on first use."""
    prefix = get_cache_directory() / environment_name
    completion_marker = prefix / "complete"
    if not completion_marker.exists():
        previous_umask = os.umask(0o022)  # under root, another account runs these programs
        try:
            prefix.parent.mkdir(parents=True, exist_ok=True)
            with (prefix.parent / "download.lock").open("a") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX)
                if not completion_marker.exists():
                    asyncio.run(_create_environment(prefix, packages))
                    completion_marker.touch()
        finally:
            os.umask(previous_umask)
    return prefix


async def _create_environment(prefix: Path, packages: list[str]) -> None:
    import rattler

    names = ", ".join(package.split()[0] for package in packages)
    print(f"Fetching {names} into {prefix} (once)", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    download_directory = prefix.parent / "downloads"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(download_directory / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=download_directory / "packages")
    except Exception as error:  # rattler's errors have no common base class
        raise CondaInstallError(f"Could not fetch {names} from conda-forge: {error}") from error
    shutil.rmtree(download_directory)


if __name__ == "__main__":
    try:
        print(install_packages(sys.argv[1], sys.argv[2:]))
    except CondaInstallError as error:
        sys.exit(str(error))
