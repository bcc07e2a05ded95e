"""Reading raw values, with and without compaction."""

import numpy as np
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from stations.models import CompactedChunk, RawChunk, Role, Series
from stations.services.ingestion import importer, uploads
from stations.storage import raw_values
from stations.storage.selection import SeriesSelection
from tests.stations.helpers import NAN, create_member, get_time_at_hour, import_series, make_record


def test_compacted_chunks_give_the_same_record_as_raw_chunks(network):
    rng, user, timestamps = np.random.default_rng(1), create_member(network, Role.ADMINISTRATOR), []
    series = import_series(network, np.arange(300.0))
    for step in range(60):
        hours = rng.integers(295, 310, rng.integers(1, 4))
        import_series(network, rng.choice([1, 2, NAN], len(hours)), hours, replace=step % 4 == 0)
        if step % 13 == 12:
            uploads.withdraw_upload(user, network.uploads.filter(withdrawal=None)[3])
        timestamps.append(timezone.now())
    selections = [
        SeriesSelection(),
        SeriesSelection(get_time_at_hour(299), get_time_at_hour(303)),
        *(SeriesSelection(as_of=time) for time in timestamps[::7]),
    ]
    assert (
        len(raw_values.fetch_raw_chunks([series]))
        < 2 * raw_values.MIN_IMPORTS_PER_COMPACTION + 3
        < RawChunk.objects.count()
    )
    compacted = [raw_values.read_raw_rows([series], selection) for selection in selections]
    CompactedChunk.objects.all().delete()
    Series.objects.update(last_compacted_id=0)
    np.testing.assert_equal(
        compacted, [raw_values.read_raw_rows([series], selection) for selection in selections]
    )


def test_import_query_count_is_independent_of_the_series_count(network):
    def count_queries(series_count, hour):
        records = [make_record([1], [hour], f"S{number}") for number in range(series_count)]
        with CaptureQueriesContext(connection) as queries:
            importer.import_records(None, network, records)
        return len(queries)

    count_queries(40, 0)
    assert count_queries(1, 1) == count_queries(40, 2) <= 14
