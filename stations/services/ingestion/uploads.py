"""Operations on a stored upload: withdrawal, progress, original files, rejected and held rows."""

from collections.abc import Iterator
from datetime import timedelta
from typing import IO

import numpy as np
import pyarrow as pa
from django.contrib.auth.models import User
from django.db.models import Exists, Max, Min, OuterRef, QuerySet

from stations.formats.export.result_tables import build_time_column
from stations.formats.options import ParseOptions
from stations.formats.records import TimeBasis
from stations.formats.rejected_rows import read_rejected_rows
from stations.models import (
    AssessmentChunk,
    ChangeCause,
    Decision,
    RawChunk,
    RepeatChunk,
    Role,
    Run,
    Series,
    Upload,
    UploadFile,
    Withdrawal,
)
from stations.services import locks, permissions
from stations.services.approval import guards
from stations.services.errors import ConflictError, InvalidRequestError
from stations.services.ingestion import held_values
from stations.services.publication import change_feed, published_series
from stations.services.review import episode_decisions
from stations.services.review.decision_log import validate_comment
from stations.services.scheduling import runs
from stations.storage import arrow_codec, column_ops, original_files, raw_values
from stations.storage.arrow_codec import RawRows, RepeatRows
from stations.storage.selection import SeriesSelection
from stations.storage.time_ranges import TimeRange

_HELD_TABLE_SCHEMA = pa.schema(
    dict.fromkeys(["station", "variable", "channel"], "string")
    | {"time": pa.timestamp("us", "UTC"), "held": "float64", "published": "float64"}
)


def withdraw_upload(user: User, upload: Upload, reason: str = "") -> None:
    """Exclude `upload` from the published values. Its rows, files and reviewers' decisions are
    kept.

    The decisions imported with it are undone, and the uploads that released its held rows are
    withdrawn too.
    """
    network = upload.network
    permissions.require_role(user, network, Role.ADMINISTRATOR)
    validate_comment(reason)
    with locks.lock_network(network):
        if withdrawal := Withdrawal.objects.filter(upload=upload).first():
            raise ConflictError(f"{withdrawal.user} has already withdrawn this import.")
        for affected_upload in [*upload.released.filter(withdrawal=None), upload]:
            _withdraw_single_upload(user, affected_upload, reason)


def _withdraw_single_upload(user: User, upload: Upload, reason: str) -> None:
    guards.require_withdrawable(upload)
    active_decisions = Decision.objects.filter(
        series__station__network=upload.network
    ).filter_active()
    imported_decisions = active_decisions.filter(parameters__upload=upload.pk)
    _require_no_dependent_upload(upload, imported_decisions)
    changed_series = list(Series.objects.filter(pk__in=upload.chunks.values("series")))
    for series in changed_series:
        _copy_rows_to_later_uploads(upload, series)
    Withdrawal.objects.create(upload=upload, user=user, reason=reason)
    if decision := imported_decisions.first():
        episode_decisions.undo_batch(user, decision, reason)
    if not changed_series:
        return
    for series in changed_series:
        [rows] = raw_values.read_raw_rows([series])
        series.start = series.end = None
        if column_ops.count_rows(rows):
            series.start, series.end = map(column_ops.to_datetime, rows["times"][[0, -1]])
        series.count = column_ops.count_rows(rows)
    Series.objects.bulk_update(changed_series, ["start", "end", "count"], batch_size=200)
    AssessmentChunk.objects.filter(series__in=changed_series).update(downsampled=None, sha256="")
    extents = upload.chunks.values_list("series").annotate(Min("start"), Max("end"))
    change_feed.record_changes(
        ChangeCause.WITHDRAWAL,
        [(pk, TimeRange.from_inclusive(start, end)) for pk, start, end in extents],
    )
    runs.enqueue_run(
        upload.network,
        refit=True,
        changed_ranges=[runs.ChangedRange(series.pk) for series in changed_series],
    )


def format_run_progress(run: Run) -> str:
    """Describe the completed fraction and remaining time of `run`, or else its current stage."""
    if (remaining_time := run.remaining_time) is None:
        return run.stage or "Waiting for a worker"
    minutes = round(remaining_time / timedelta(minutes=1))
    if minutes >= 90:
        estimate = f"about {minutes // 60} h {minutes % 60} min"
    elif minutes:
        estimate = f"about {minutes} min"
    else:
        estimate = "under a minute"
    return f"{run.completed_fraction:.0%} checked, {estimate} left"


def open_original_file(user: permissions.Actor, file: UploadFile) -> IO[bytes]:
    """Open the decompressed content of an uploaded file."""
    permissions.require_role(user, file.upload.network, Role.VIEWER)
    return original_files.open_compressed(file.original.content)


def list_rejected_rows(user: permissions.Actor, upload: Upload) -> Iterator[pa.Table]:
    """Return a table per file with the file name, number, cause and text of each rejected row."""
    files = upload.files.filter(lists_stations=False)
    if not files:
        raise InvalidRequestError("These values came from no file.")
    if files.filter(offset__gt=0):
        raise InvalidRequestError(
            "This is the end of a growing file. Its report lists the rejected rows."
        )

    def read_table(file: UploadFile) -> pa.Table:
        with original_files.open_temporary_copy(file.name, open_original_file(user, file)) as path:
            return read_rejected_rows(path, ParseOptions.from_json(upload.options))

    permissions.require_role(user, upload.network, Role.VIEWER)
    return map(read_table, files)


def build_held_table(user: permissions.Actor, upload: Upload) -> pa.Table:
    """Return the rows of `upload` that are still held, each with the currently published value."""
    permissions.require_role(user, upload.network, Role.VIEWER)
    held_rows = held_values.read_upload_held_rows(upload)
    held_series = list(Series.objects.filter(pk__in=held_rows).select_related("station"))
    channel_names = published_series.get_channel_names(held_series)
    tables = [_HELD_TABLE_SCHEMA.empty_table()]
    for series in held_series:
        rows = held_rows[series.pk]
        published_rows = published_series.read_published_series(
            series, SeriesSelection.from_rows(rows)
        ).columns
        columns = [
            *(pa.repeat(text, column_ops.count_rows(rows)) for text in series.key[:2]),
            [channel_names[channel] for channel in rows["channel"].tolist()],
            build_time_column(rows["times"], TimeBasis.UTC),
            rows["values"],
            column_ops.look_up_column(rows, published_rows, "value", np.nan),
        ]
        tables.append(pa.table(columns, schema=_HELD_TABLE_SCHEMA))
    return pa.concat_tables(tables)


def _list_later_repeat_chunks(upload: Upload) -> QuerySet[RepeatChunk]:
    later = RepeatChunk.objects.filter(upload__gt=upload, upload__withdrawal=None)
    return later.select_related("upload")


def _require_no_dependent_upload(upload: Upload, imported_decisions: QuerySet[Decision]) -> None:
    """Raise ConflictError if a later upload has reviewed history for the times of these decisions.

    That upload stored only what differed, so it depends on `imported_decisions`.
    """
    overlapping_decisions = imported_decisions.filter(
        series=OuterRef("series"), start__lte=OuterRef("end"), end__gte=OuterRef("start")
    )
    for chunk in (
        _list_later_repeat_chunks(upload)
        .filter(Exists(overlapping_decisions))
        .order_by("-upload_id")
        .iterator()
    ):
        if "reviewed" in arrow_codec.deserialize_columns(chunk.data, RepeatRows):
            raise ConflictError(
                f"The reviewed history of {chunk.upload} depends on this import's. "
                "Withdraw that first, and import its file again afterwards."
            )


def _copy_rows_to_later_uploads(upload: Upload, series: Series) -> None:
    """Store the raw rows of later uploads that repeated values of `upload`.

    They stored only the times of those rows, which is not enough once `upload` is withdrawn.
    """
    chunks = upload.chunks.filter(series=series).values_list("data", flat=True)
    upload_rows = column_ops.deduplicate_rows(
        column_ops.concatenate_rows(
            [arrow_codec.deserialize_columns(data, RawRows) for data in chunks]
        )
    )
    selection = SeriesSelection.from_rows(upload_rows)
    for chunk in selection.filter_chunks(_list_later_repeat_chunks(upload).filter(series=series)):
        repeats = arrow_codec.deserialize_columns(chunk.data, RepeatRows)
        if "reviewed" in repeats:
            continue
        repeats = column_ops.take_rows(repeats, column_ops.match_rows(repeats, upload_rows)[0])
        [raw_rows] = raw_values.read_raw_rows(
            [series], SeriesSelection(chunk.start, chunk.end, as_of=chunk.upload.created)
        )
        raw_rows = column_ops.take_rows(raw_rows, column_ops.match_rows(repeats, raw_rows)[1])
        RawChunk.objects.bulk_create(raw_values.build_raw_chunks(chunk.upload, series, raw_rows))
