"""Create the current release's compatibility fixture: `python -m tests.releases`.

It saves a backup of a small simulated site and the site's API downloads. Later releases must
restore the backup, so an existing fixture is never regenerated.
"""

import os
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from qcportal.embedded.bootstrap import open_site

release_directory = Path(__file__).parent / version("qcportal")
release_directory.mkdir()  # raises FileExistsError, so a release's fixture is never overwritten
with TemporaryDirectory() as home_directory:
    os.environ.update(QCPORTAL_HOME=home_directory, DATABASE_URL="", BROKER_URL="", QCPORTAL_URL="")
    with open_site():
        from qcportal.backup.dump import create_backup
        from tests.releases import downloads, site

        site.populate_site(Path(home_directory))
        create_backup(release_directory / "site.zip")
        downloads.save_downloads(release_directory / "downloads.zip")
for path in release_directory.iterdir():
    print(f"{path}: {path.stat().st_size / 1e3:,.0f} kB")
