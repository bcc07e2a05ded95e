import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from stations.models import Role, Series
from tests.stations.helpers import create_member, import_series, read_published_columns

FILE = b"time,value,quality\n2024-01-01 01:00,150,good\n=teatime,160,\n2024-01-01 02:00,170,ice\n"


@pytest.fixture
def api(create_client, network):
    return create_client(create_member(network, Role.ADMINISTRATOR))


def test_file_is_imported_stored_and_withdrawn(api):
    def upload_file(**options):
        file = SimpleUploadedFile("Pegel ü.csv", FILE)
        fields = {"network": "River", "files": file, "station": "A", "variable": "stage"}
        return api.post("/api/v1/uploads/", fields | options)

    rejection = upload_file(unit="cm")
    assert (rejection.status_code, "no zone" in rejection.json()["detail"]) == (400, True)
    upload = upload_file(unit="cm", timezone="+01:00").json()
    assert (upload["new"], upload["rejected"], upload["files"]) == (2, 1, ["Pegel ü.csv"])
    values = f"/api/v1/series/{Series.objects.get().pk}/values/"
    rows = json.loads(api.get(values).getvalue())["results"]
    assert [(row["value"], row["provider_flag"]) for row in rows] == [(1.5, "good"), (1.7, "ice")]

    url = f"/api/v1/uploads/{upload['id']}/"
    assert api.get(f"{url}original/").getvalue() == FILE
    assert b"'=teatime,160" in api.get(f"{url}rejected/").getvalue()
    assert api.post(f"{url}withdraw/", {"comment": "Wrong gauge"}).json()["withdrawn"]
    assert json.loads(api.get(values).getvalue())["results"] == []
    assert api.post(f"{url}withdraw/").status_code == 409


def test_posted_values_are_added_and_overrule_only_on_request(api, network):
    series = import_series(network, [1])
    url = f"/api/v1/series/{series.pk}/values/"
    rows = [
        {"time": "2024-01-01T00:00Z", "value": 7},
        {"time": "2024-01-01T02:00+01:00", "value": 2},
    ]
    report = api.post(url, rows, "application/json").json()
    assert (report["new"], report["conflicting"], read_published_columns(series)["value"]) == (
        1,
        1,
        [1, 2],
    )
    api.post(url, {"values": rows, "replace": True}, "application/json")
    assert read_published_columns(series)["value"] == [7, 2]
    for bad in ([], [{"time": "noon", "value": 1}], [{"time": "2024-01-02", "value": "inf"}]):
        assert api.post(url, bad, "application/json").status_code == 400


def test_posted_times_and_missing_codes_are_read_as_in_a_file(api, network):
    series = import_series(network, [1])
    url = f"/api/v1/series/{series.pk}/values/"

    def post_value(time, value):
        return api.post(url, [{"time": time, "value": value}], "application/json")

    assert "Add a zone" in post_value("2024-01-01T02:00", 2).text
    network.timezone = "Europe/Madrid"
    network.save()
    assert post_value("2024-10-27T02:30", 2).status_code == 400
    post_value("2024-01-01T02:00", 2)
    post_value("2024-01-01T02:00Z", -9999)
    rows = api.get(f"{url}?raw=true&format=csv&start=2024-01-01T02:00+01:00").getvalue().split()
    assert rows[1:] == [b"2024-01-01T01:00:00Z,2", b"2024-01-01T02:00:00Z,"]


def test_oversized_request_is_rejected_before_reading(api):
    response = api.post("/api/v1/uploads/", {"network": "River"}, CONTENT_LENGTH=str(10**9))
    assert (response.status_code, "500 MB" in response.text) == (413, True)
