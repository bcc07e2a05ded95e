"""Operations on column-oriented rows."""

import numpy as np

from analytics.core.arrays import TIME_DTYPE
from stations.storage import column_ops


def test_split_into_chunks_keeps_rows_of_one_time_together():
    times = np.repeat(np.arange(7000), 3).astype(TIME_DTYPE)
    chunks = [
        chunk["times"]
        for _, chunk in column_ops.split_into_chunks(column_ops.make_index_columns(times))
    ]
    assert [len(chunk) % 3 for chunk in chunks] == [0, 0, 0]
    assert np.array_equal(np.concatenate(chunks), times)
