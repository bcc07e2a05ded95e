"""Chromium for the browser tests. `python -m tests.chromium` fetches it if necessary."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from playwright.sync_api import sync_playwright

from qcportal.embedded.conda import get_cache_directory

DEBIAN_ROOT = get_cache_directory() / "chromium"
# Playwright's own driver needs libatomic.
DEBIAN_PACKAGES = ["chromium", "chromium-common", "fonts-dejavu-core", "libatomic1"]
OFFLINE_OPTIONS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]


@contextmanager
def launch_chromium():
    """Yield the first browser that starts: from PATH, the cache, Playwright or Debian."""
    for path, environment in _iterate_candidates():
        with ExitStack() as stack:
            try:
                with patch.dict(os.environ, environment):
                    playwright = stack.enter_context(sync_playwright())
                browser = playwright.chromium.launch(executable_path=path, args=OFFLINE_OPTIONS)
            except Exception as error:  # a driver that cannot start raises a bare Exception
                last_error = error
                continue
            yield browser
            return
    raise RuntimeError("No Chromium starts. Install one, and put it on PATH.") from last_error


def _iterate_candidates():
    """Yield (executable, environment) pairs, downloading lazily. None means Playwright's build."""
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            yield path, {}
    if (DEBIAN_ROOT / "fonts.conf").exists():
        yield _get_debian_candidate()
    playwright_command = [sys.executable, "-m", "playwright"]
    if subprocess.call([*playwright_command, "install", "--only-shell", "chromium"]) == 0:
        yield None, {}
        if os.geteuid() == 0:
            subprocess.call([*playwright_command, "install-deps", "chromium"])
    yield None, {}
    if shutil.which("apt-get"):
        print("Playwright's own Chromium is unavailable; unpacking Debian's.", flush=True)
        unpack_script = Path(__file__).parents[1] / "tools" / "unpack-debs"
        subprocess.run([unpack_script, DEBIAN_ROOT, *DEBIAN_PACKAGES], check=True, umask=0o022)
        fonts = (
            f"<dir>{DEBIAN_ROOT}/usr/share/fonts</dir><cachedir>{DEBIAN_ROOT}/font-cache</cachedir>"
        )
        (DEBIAN_ROOT / "fonts.conf").write_text(f"<fontconfig>{fonts}</fontconfig>")
        yield _get_debian_candidate()


def _get_debian_candidate():
    patterns = ("lib/*-linux-gnu", "usr/lib/*-linux-gnu", "usr/lib/*-linux-gnu/pulseaudio")
    libraries = [str(directory) for pattern in patterns for directory in DEBIAN_ROOT.glob(pattern)]
    return DEBIAN_ROOT / "usr/lib/chromium/chromium", {
        "LD_LIBRARY_PATH": ":".join(libraries),
        "FONTCONFIG_FILE": str(DEBIAN_ROOT / "fonts.conf"),
    }


if __name__ == "__main__":
    with launch_chromium() as browser:
        print("Chromium", browser.version)
