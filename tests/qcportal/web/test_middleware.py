"""Request size limits, and responses during a database outage."""

import json

import pytest
from django.db import OperationalError

from stations.models import Network
from stations.services import permissions
from tests.stations.helpers import get_time_at_hour, import_series

MULTIPART_TYPE = "multipart/form-data; boundary=x"


@pytest.mark.parametrize(
    ("path", "content_type", "megabytes", "max_megabytes"),
    [
        ("/api/v1/uploads/", MULTIPART_TYPE, 501, 500),
        ("/upload/", MULTIPART_TYPE, 501, 500),
        ("/api/v1/series/1/values/", "application/json", 21, 20),
    ],
)
def test_oversized_request_gets_413_with_limit(
    admin_client, path, content_type, megabytes, max_megabytes
):
    response = admin_client.generic(
        "POST", path, "x", content_type, CONTENT_LENGTH=str(megabytes * 10**6)
    )
    assert response.status_code == 413
    assert f"at most {max_megabytes} MB" in response.json()["detail"]


def test_anonymous_multipart_request_has_lower_limit(client, db):
    response = client.generic("POST", "/login/", "x", MULTIPART_TYPE, CONTENT_LENGTH="21000000")
    assert response.status_code == 413


def test_request_without_content_length_gets_411(admin_client):
    response = admin_client.post("/api/v1/uploads/", headers={"Transfer-Encoding": "chunked"})
    assert response.status_code == 411


def test_request_sized_for_100_000_values_is_accepted(admin_client):
    series = import_series(Network.objects.create(name="n"), [1.0])
    row = {"time": get_time_at_hour(1).isoformat(), "value": 1234.5678}
    body = json.dumps([row]).ljust(100_000 * len(json.dumps(row, indent=8)))
    response = admin_client.post(f"/api/v1/series/{series.pk}/values/", body, "application/json")
    assert (response.status_code, response.json()["new"]) == (201, 1)


def test_database_outage_gets_503_with_retry_advice(admin_client, monkeypatch, caplog):
    def raise_connection_error(*arguments):
        raise OperationalError("server closed the connection unexpectedly")

    monkeypatch.setattr(permissions, "list_accessible_networks", raise_connection_error)
    response = admin_client.get("/api/v1/networks/")
    assert (response.status_code, response["Retry-After"]) == (503, "5")
    assert "send it again" in response.json()["detail"]
    assert "server closed the connection" in caplog.text
    assert "Traceback" not in caplog.text
