"""PostgreSQL, PostGIS and Valkey, fetched from conda-forge on first use."""

from pathlib import Path

from qcportal.embedded.conda import CondaInstallError, install_packages
from qcportal.errors import SiteError

# Without the minimum sqlite version, two packages install the same files.
PACKAGES = ["postgresql 18.*", "postgis 3.6.*", "valkey-server 9.*", "sqlite >=3.46"]
ENVIRONMENT_NAME = "postgresql18-postgis3.6-valkey9"


def get_binary_path(name: str) -> Path:
    """Return the path of the executable `name`, installing `PACKAGES` on first use."""
    return ensure_packages_installed(ENVIRONMENT_NAME, PACKAGES) / "bin" / name


def ensure_packages_installed(environment_name: str, packages: list[str]) -> Path:
    """Return the prefix in the cache directory that contains `packages`."""
    try:
        return install_packages(environment_name, packages)
    except CondaInstallError as error:
        raise SiteError(
            f"{error}\n"
            "Check the network, or set DATABASE_URL and BROKER_URL to servers of your own."
        ) from error
