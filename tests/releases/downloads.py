"""Snapshots of a site's API downloads, as dictionaries from API path to response body."""

from zipfile import ZIP_DEFLATED, ZipFile

from django.contrib.auth.models import User
from django.test import Client

from stations.models import Upload
from stations.services import permissions

LIST_ENDPOINTS = [
    "networks",
    "stations",
    "series",
    "episodes",
    "decisions",
    "visits",
    "approvals",
    "events",
    "links",
    "uploads",
]


def list_download_paths():
    """Yield the API paths of all lists, of every series' values and of every uploaded file."""
    yield from (f"{name}/?limit=5000" for name in LIST_ENDPOINTS)
    for series_id in (
        permissions.list_visible_series(None).order_by("pk").values_list("pk", flat=True)
    ):
        yield f"series/{series_id}/values/?format=csv&bands=true"
    for upload in Upload.objects.order_by("pk"):
        yield from (
            f"uploads/{upload.pk}/original/?name={file.name}" for file in upload.files.all()
        )


def fetch_downloads(api_paths):
    """Return the response body for each of `api_paths`."""
    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.get(username="hydrologist"))
    responses = {api_path: client.get(f"/api/v1/{api_path}") for api_path in api_paths}
    for api_path, response in responses.items():
        assert response.status_code == 200, (api_path, response.content)
    return {api_path: response.getvalue() for api_path, response in responses.items()}


def save_downloads(path):
    """Write all downloads to the zip archive at `path`, with the API paths as member names."""
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for api_path, content in fetch_downloads(list_download_paths()).items():
            archive.writestr(api_path, content)


def load_saved_downloads(path):
    """Return the downloads that `save_downloads` wrote to `path`."""
    with ZipFile(path) as archive:
        return {api_path: archive.read(api_path) for api_path in archive.namelist()}
