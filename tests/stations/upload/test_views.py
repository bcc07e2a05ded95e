"""Tests of the upload pages."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from stations.models import Role, Series, StagedUpload, Upload
from stations.services import configuration
from stations.services.ingestion import staged_uploads
from stations.services.scheduling import runs
from tests.portal import TIMEOUT_SECONDS, wait_until
from tests.stations.helpers import create_member, read_published_columns

# A German logger's file, with an unknown column name that contains markup, and a malformed row.
LOGGER_CSV = """\
Zeit;<b>W</b>;Akku
13.01.2024 01:00;150,5;12
13.01.2024 02:00;162;12
kaputt;1;1
13.01.2024 03:00;158;12
"""


def test_files_are_previewed_mapped_imported_and_withdrawn(committed_db, web, worker, page, client):
    network = configuration.get_or_create_network("Browser")
    client.force_login(create_member(network, Role.ADMINISTRATOR))
    session = client.cookies["sessionid"].value
    page.context.add_cookies([{"name": "sessionid", "value": session, "url": web}])

    def upload_file(text, source=""):
        page.goto(f"{web}/upload/")
        file = {"name": "bonn.csv", "mimeType": "text/csv", "buffer": text.encode()}
        page.set_input_files("[name=files]", file)
        if source:
            page.select_option("[name=source]", source)
        page.get_by_role("button", name="Preview").click()

    upload_file(LOGGER_CSV)
    page.get_by_role("alert").wait_for()
    level_row = page.get_by_role("row").filter(has_text="<b>W</b>")
    level_row.locator("[type=text][name$=variable]").fill("stage")
    level_row.locator("[type=text][name$=unit]").fill("cm")
    page.get_by_label("Time zone").fill("Europe/Berlin")
    page.get_by_role("button", name="Read it again").click()
    page.get_by_text("1.62 m").wait_for()
    page.get_by_label("Save this mapping").fill("Bonn logger")
    page.get_by_role("button", name="Import").click()
    page.get_by_text("Download these rows").wait_for(timeout=TIMEOUT_SECONDS * 1000)
    series = Series.objects.get(station__network=network)
    assert read_published_columns(series)["value"] == [1.505, 1.62, 1.58]

    upload_file(LOGGER_CSV.replace("13.01", "14.01"), "Bonn logger")
    page.get_by_role("button", name="Import").click()
    page.get_by_text("Withdraw this import").click(timeout=TIMEOUT_SECONDS * 1000)
    assert Series.objects.get(pk=series.pk).count == 6
    page.get_by_role("button", name="Withdraw").click()
    page.get_by_text("Withdrawn by").wait_for()
    assert Series.objects.get(pk=series.pk).count == 3
    wait_until(lambda: not runs.find_pending_run(network))


@pytest.fixture
def staged_upload(db):
    """A staged upload of an empty file, which cannot be imported."""
    network = configuration.get_or_create_network("Drafts")
    user = create_member(network, Role.ADMINISTRATOR)
    return staged_uploads.create_staged_upload(
        user, network, [SimpleUploadedFile("empty.csv", b"")]
    )


def test_failed_import_shows_its_error_in_the_preview(staged_upload, client):
    staged_uploads.enqueue_import(staged_upload.user, staged_upload)
    client.force_login(staged_upload.user)
    assert "Waiting for a worker" in client.get(f"/upload/draft/{staged_upload.pk}/").text
    staged_uploads.process_staged_upload(staged_upload.pk)
    assert (
        "Nothing was imported. empty.csv" in client.get(f"/upload/draft/{staged_upload.pk}/").text
    )
    assert not Upload.objects.filter(network=staged_upload.network).exists()


def test_station_list_is_imported_without_data_files(staged_upload, client):
    client.force_login(staged_upload.user)
    station_list = SimpleUploadedFile("list.csv", b"station,latitude,longitude\n007,50.7,7.1\n")
    url = client.post("/upload/", {"stations": station_list}).url
    assert "1 station in list.csv" in client.get(url).text
    client.post(url, {"import": "", "form-TOTAL_FORMS": 0, "form-INITIAL_FORMS": 0})
    staged_uploads.process_staged_upload(StagedUpload.objects.get(is_queued=True).pk)
    assert staged_upload.network.stations.get(code="007").latitude == 50.7


def test_preview_names_form_fields_and_reports_an_invalid_station_list(staged_upload, client):
    client.force_login(staged_upload.user)
    files = {
        "files": SimpleUploadedFile("mill.csv", b"date,stage (m)\n45292,1\n"),
        "stations": SimpleUploadedFile("list.csv", b""),
    }
    text = client.get(client.post("/upload/", files).url).text
    assert "use the table of columns" in text
    assert "the station field names it" in text
    assert "list.csv: the file is empty" in text


def test_upload_pages_require_administrator_role_in_the_network(staged_upload, client):
    urls = ["/upload/?network=Drafts", f"/upload/draft/{staged_upload.pk}/"]
    assert {client.get(url).status_code for url in urls} == {302}
    client.force_login(create_member(staged_upload.network, Role.APPROVER))
    assert [client.post(url).status_code for url in urls] == [403, 404]
    client.force_login(
        create_member(configuration.get_or_create_network("Coast"), Role.ADMINISTRATOR)
    )
    assert [client.post(url).status_code for url in urls] == [404, 404]
