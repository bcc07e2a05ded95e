"""The schemas of stored rows, and their encoding as compressed Arrow IPC streams.

The keys of a schema are stored column names: changing one needs a migration.
"""

from typing import NotRequired, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from analytics.core.arrays import TIME_DTYPE, Floats, Ints, Mask
from analytics.core.assessment import Assessment, Band
from stations.storage.column_ops import IndexRows, get_columns, make_index_columns

FORMAT_VERSION = b"1"
# Small tables are faster to read uncompressed, and PostgreSQL compresses them itself.
MAX_UNCOMPRESSED_ROWS = 200
ASSESSMENT_COLUMNS = ("level", "flag", "kind", "probability", "suggested", "lower", "upper")

type Strings = NDArray[np.object_]


class RawRows(IndexRows):
    """Values as imported. Stored in `RawChunk.data` and `HeldChunk.data`."""

    values: Floats
    malformed: Mask
    flags: NotRequired[Strings]  # the provider's quality flags


class RankedRows(RawRows):
    """Raw rows of several uploads. Stored in `CompactedChunk.data`."""

    rank: Ints  # the upload's id, negated if it replaces conflicting values; the lowest wins


class ReviewedRows(RawRows):
    """Raw rows with the columns of `REVIEW_DTYPE`. May be stored in `HeldChunk.data`."""

    published: Floats
    paired: Mask
    origin: Ints
    flag: Ints
    approved: Mask
    qualifier: Strings


class RepeatRows(IndexRows):
    """The rows at which an upload repeated a stored value. Stored in `RepeatChunk.data`."""

    reviewed: NotRequired[Mask]  # present if they repeat reviewed history, not raw values


class ValueRows(IndexRows):
    """The base of the schemas that have a published value."""

    value: Floats


class FlagRows(IndexRows):
    """The base of the schemas that have a `Flag`. Stored in `Approval.flags`."""

    flag: Ints


class FlaggedValueRows(ValueRows, FlagRows):
    """Published values with their flags."""


class SuggestionRows(ValueRows):
    """The columns that every `Episode.rows` has. Most have all those of `AssessmentRows`."""

    suggested: Floats


class AssessmentRows(SuggestionRows, FlaggedValueRows):
    """The results of a check. Stored in `AssessmentChunk.data`.

    Each estimator's band may add the columns `NAME:centre`, `NAME:lower` and `NAME:upper`.
    """

    level: Ints
    kind: Ints
    probability: Floats
    lower: Floats
    upper: Floats


class OutputRows(AssessmentRows):
    """The rows of a chart or a download.

    Stored in `AssessmentChunk.downsampled`, without the optional columns.
    """

    raw: Floats
    origin: Ints
    approved: NotRequired[Mask]
    qualifier: NotRequired[Strings]  # codes, joined by commas


class DecisionRows(IndexRows):
    """The columns of `Decision.rows` that are replayed. Other columns may be stored too."""

    suggested: Floats  # what an accept, a set or an import publishes
    value: NotRequired[Floats]  # what the reviewer saw; absent from an import
    raw: NotRequired[Floats]  # absent from an import and from a decision on an episode
    origin: NotRequired[Ints]  # replayed only for an import
    vouched: NotRequired[Mask]  # only in an import: the other system passed the value


class LevelCountRows(IndexRows):
    """The row count per day for each `Level.label`. Stored in a `Summary`."""

    SOUND: Ints
    ONE_BAND: Ints
    TWO_BANDS: Ints
    ALL_BANDS: Ints
    RATE: Ints
    EXTREME: Ints
    MISSING: Ints


def serialize_columns(rows: IndexRows) -> bytes:
    """Encode all columns of `rows` as an Arrow IPC stream."""
    # Differences compress far better than absolute times.
    time_deltas = np.diff(rows["times"].astype(TIME_DTYPE).view(np.int64), prepend=0)
    columns = get_columns(rows) | {"times": time_deltas}
    if not rows["channel"].any():
        del columns["channel"]
    table = pa.table(columns, metadata={b"format": FORMAT_VERSION})
    sink = pa.BufferOutputStream()
    compression = "zstd" if len(table) > MAX_UNCOMPRESSED_ROWS else None
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def deserialize_columns[RowsT: IndexRows](
    data: bytes | memoryview, schema: type[RowsT], include_bands: bool = True
) -> RowsT:
    """Decode the output of `serialize_columns`.

    `schema` only sets the static type: columns that it does not declare are returned too.
    Raises ValueError if `data` has another format version.
    """
    names = [] if include_bands else pa.ipc.open_stream(data).schema.names
    # Arrow reads all fields if this list is empty.
    field_indices = [index for index, name in enumerate(names) if not is_band_column(name)]
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=field_indices)
    table = pa.ipc.open_stream(data, options=options).read_all()
    if (version := table.schema.metadata[b"format"]) != FORMAT_VERSION:
        raise ValueError(f"Stored values have format {version.decode()}: upgrade qcportal.")
    columns = {name: table[name].to_numpy() for name in table.column_names}
    times = columns.pop("times").cumsum().view(TIME_DTYPE)
    return cast(RowsT, get_columns(make_index_columns(times)) | columns)


def is_band_column(name: str) -> bool:
    """Return whether the column `name` belongs to an estimator's band."""
    return ":" in name


def drop_band_columns(rows: AssessmentRows) -> AssessmentRows:
    """Return `rows` without the estimators' bands."""
    columns = get_columns(rows)
    return cast(
        AssessmentRows, {name: columns[name] for name in columns if not is_band_column(name)}
    )


def to_assessment_rows(assessment: Assessment, channel: int = 0) -> AssessmentRows:
    """Convert the arrays and bands of one channel's `assessment` to rows."""
    rows: AssessmentRows = {
        **make_index_columns(assessment.times.astype(TIME_DTYPE, copy=False), channel),
        "value": assessment.value,
        "level": assessment.level,
        "flag": assessment.flag,
        "kind": assessment.kind,
        "probability": assessment.probability,
        "suggested": assessment.suggested,
        "lower": assessment.lower,
        "upper": assessment.upper,
    }
    columns = get_columns(rows)
    for name, band in assessment.bands.items():
        columns[f"{name}:centre"] = band.centre
        columns[f"{name}:lower"] = band.lower
        columns[f"{name}:upper"] = band.upper
    return rows


def to_assessment(rows: AssessmentRows) -> Assessment:
    """Convert `rows` to an assessment with bands and without episodes."""
    columns = get_columns(rows)
    estimators = [name.removesuffix(":centre") for name in columns if name.endswith(":centre")]
    bands = {
        name: Band(columns[f"{name}:centre"], columns[f"{name}:lower"], columns[f"{name}:upper"])
        for name in estimators
    }
    return Assessment(
        times=rows["times"],
        value=rows["value"],
        level=rows["level"],
        flag=rows["flag"],
        kind=rows["kind"],
        probability=rows["probability"],
        suggested=rows["suggested"],
        lower=rows["lower"],
        upper=rows["upper"],
        bands=bands,
    )
