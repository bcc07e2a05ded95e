"""Importing field visits from a table."""

from io import BytesIO

import pytest

from stations.formats.errors import FormatError
from stations.formats.options import ParseOptions
from stations.models import Role, Visit
from stations.services.ingestion.visits import import_visits
from stations.services.visits import records
from tests.stations.helpers import create_member, get_time_at_hour, import_series

TABLE = """Station;Date;Time;Type;Staff gauge (cm);Check gauge (mm);Since;Tolerance (mm);Remarks
A;01.01.2024;02:00;;150,5;;;5;calm
A;01.01.2024;03:00;Sensor swap;;;;;
R;01.01.2024;03:00;;;12,5;01.01.2024 01:00;;
A;01.01.2024;;;;;;;weed cut
A;01.01.2024;;;150;;;;
A;01.01.2024;04:00;lunch;;;;;
B;01.01.2024;04:00;;150;;;;
A;01.01.2024;04:00;;dry;;;;
"""


@pytest.fixture
def import_table(network, tmp_path):
    """A function that imports CSV text as visits to stations A (water level) and R (rainfall)."""
    import_series(network, [1.5] * 4)
    import_series(network, [4] * 4, station="R", variable="rainfall")

    def import_text(text, **options):
        file = tmp_path / "visits.csv"
        file.write_text(text)
        return import_visits(None, network, file, ParseOptions(**options))

    return import_text


def test_visit_table_is_imported_once_and_invalid_rows_are_reported(import_table):
    imported = import_table(TABLE, timezone="+01:00")
    assert list(
        Visit.objects.values_list("kind", "time", "since", "value", "tolerance", "note")
    ) == [
        ("note", get_time_at_hour(-1), None, None, None, "weed cut"),
        ("reading", get_time_at_hour(1), None, 1.505, 0.005, "calm"),
        ("swap", get_time_at_hour(2), None, None, None, ""),
        ("total", get_time_at_hour(2), get_time_at_hour(0), 12.5, None, ""),
    ]
    assert [(problem.row_number, problem.cause[:21]) for problem in imported.report.problems] == [
        (6, "a reading needs a tim"),
        (7, "'lunch' is not one of"),
        (8, "River has no station "),
        (9, "'dry' is not a number"),
    ]
    reimported = import_table(TABLE, timezone="+01:00")
    assert (reimported.new_count, reimported.repeated_count) == (0, 4)


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("station,time,value\nA,2024-01-01 01:00,1\n", "--timezone"),
        ("station,time,staff\nA,2024-01-01T01:00Z,1\n", "--unit"),
        ("time,value\n2024-01-01T01:00Z,1\n", "--station"),
    ],
)
def test_ambiguous_table_error_names_required_option(import_table, text, option):
    with pytest.raises(FormatError, match=option):
        import_table(text)


def test_visits_are_imported_through_upload_page_and_rest_api(import_table, network, client):
    client.force_login(create_member(network, Role.ADMINISTRATOR))
    text = client.post("/upload/", {"visits": BytesIO(TABLE.encode()), "timezone": "UTC"}).text
    assert "4 new visits, 0 repeated, 4 rejected" in text
    # A POST may consist of the file alone.
    file = BytesIO(b"station,time,value\nA,2024-01-01T02:00Z,1.5\n")
    assert "1 new visit" in client.post("/upload/", {"visits": file}).text
    file = BytesIO(b"station,time,value\nA,2024-01-01T01:00Z,1.4\n")
    assert (
        client.post("/api/v1/uploads/visits/", {"network": "River", "file": file}).json()["new"]
        == 1
    )


def test_reimport_does_not_restore_withdrawn_visit(import_table, network):
    import_table(TABLE, timezone="+01:00")
    records.withdraw_visit(create_member(network, Role.REVIEWER), Visit.objects.get(kind="reading"))
    assert import_table(TABLE, timezone="+01:00").new_count == 0
