"""Random sequences of user operations, compared with an in-memory reference model.

After each operation the published rows equal the model's, no approved row has changed, and a
replica that is updated only through `changed_since` equals the published rows.
"""

import math
import random
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pytest

from stations.models import Role
from stations.services.errors import InvalidRequestError, PeriodLockedError
from stations.services.ingestion import held_values, uploads
from stations.services.publication import change_feed, published_series
from stations.services.review import episode_decisions, range_decisions
from stations.services.review.range_decisions import RangeEdit
from stations.storage.selection import SeriesSelection
from tests.stations.helpers import (
    HOUR,
    START,
    approve_hours,
    create_member,
    get_time_at_hour,
    import_series,
    reopen_hours,
    run_fake_check,
)

HOUR_COUNT = 12
OPERATION_COUNT = 40
OPEN_ENDED_HOUR = 10_000  # the model's end for an open-ended decision
MAX_REACHABLE_HOUR = 200  # no sequence shifts a value or approves beyond it
SUGGESTED_VALUE = 5  # the default of `run_fake_check`


class ModelImport(NamedTuple):
    values: dict  # by hour
    replace: bool
    upload_id: int


class ModelDecision(NamedTuple):
    action: str
    hours: range
    argument: Any  # the offset or shift; for "replace", (value, is_gap_fill) by hour


class PublishedRow(NamedTuple):
    """The columns that the test compares. NaN is represented as None."""

    value: float | None
    qualifier: str
    raw: float | None
    approved: bool
    flag: int
    origin: int


@dataclass
class ReferenceModel:
    """The expected state of one hourly series."""

    imports: list[ModelImport] = field(default_factory=list)
    held_imports: list[ModelImport] = field(default_factory=list)
    decisions: dict[int, ModelDecision] = field(default_factory=dict)  # by id
    # Includes half hours, to tell one approval of two hours from two adjacent approvals.
    approved_hours: set[float] = field(default_factory=set)

    def compute_raw_values(self):
        """Return the raw values by hour."""
        values = {}
        for imported, replace, _ in self.imports:
            values = values | imported if replace else imported | values
        return values

    def compute_published_values(self):
        """Return (value, qualifier) by hour."""
        values = self.compute_raw_values()
        qualified_ranges = []
        for action, hours, argument in self.decisions.values():
            covered = {hour: value for hour, value in values.items() if hour in hours}
            uncovered = {hour: value for hour, value in values.items() if hour not in hours}
            if action == "reject":
                values = uncovered
            elif action == "offset":
                values |= {hour: value + argument for hour, value in covered.items()}
            elif action == "shift":
                values = uncovered | {hour + argument: value for hour, value in covered.items()}
            elif action == "replace":  # a measurement overrides a gap fill, but not a correction
                values |= {
                    hour: value
                    for hour, (value, is_gap_fill) in argument.items()
                    if not (is_gap_fill and hour in values)
                }
            elif action == "qualify":
                qualified_ranges.append(hours)
        return {
            hour: (value, "ice" if any(hour in hours for hours in qualified_ranges) else "")
            for hour, value in values.items()
        }

    def get_held_hours(self):
        return {hour for held_import in self.held_imports for hour in held_import.values}

    def is_locked(self, hour):
        """Return whether a raw value at `hour` lies in, or is shifted into, an approved period."""
        reachable = {hour}
        for action, hours, argument in self.decisions.values():
            if action == "shift":
                reachable |= {source + argument for source in reachable if source in hours}
        return not reachable.isdisjoint(self.approved_hours)

    def import_values(self, values, replace, upload_id):
        """Store the unlocked `values`, and hold the locked ones that may change a raw value."""
        raw_values = self.compute_raw_values()
        locked_hours = set(filter(self.is_locked, values))
        unlocked = {hour: value for hour, value in values.items() if hour not in locked_hours}
        self.imports.append(ModelImport(unlocked, replace, upload_id))
        superseded_hours = self.get_held_hours() if replace else set()
        held = {
            hour: values[hour]
            for hour in locked_hours
            if raw_values.get(hour) != values[hour] or hour in superseded_hours
        }
        if held:
            self.held_imports.append(ModelImport(held, replace, upload_id))


class OperationRunner:
    """Applies random operations to both the services and a `ReferenceModel`."""

    def __init__(self, network, user, seed):
        self.network = network
        self.user = user
        self.random = random.Random(seed)
        self.model = ReferenceModel()
        self.series = None  # created by the first import
        self.last_imported_values = {}

    def choose_period(self):
        start_hour = self.random.randrange(HOUR_COUNT)
        return start_hour, start_hour + self.random.randrange(4)

    def import_values(self, values, replace):
        self.series = import_series(self.network, [*values.values()], [*values], replace=replace)
        self.last_imported_values = values
        self.model.import_values(values, replace, self.network.uploads.first().pk)

    def import_random_values(self):
        start_hour, end_hour = self.choose_period()
        hours = range(start_hour, end_hour + 1)
        values = {hour: self.random.choice([1, 2, 3, 99]) for hour in hours}
        self.import_values(values, replace=self.random.random() < 0.5)

    def repeat_last_import(self):
        self.import_values(self.last_imported_values, replace=False)

    def withdraw_last_upload(self):
        """Withdraw only the newest upload: the model does not track values across uploads."""
        upload = self.network.uploads.filter(withdrawal=None).first()
        model = self.model
        if upload.pk == model.imports[-1].upload_id != model.imports[0].upload_id:
            uploads.withdraw_upload(self.user, upload)
            for batches in (model.imports, model.held_imports):
                batches[:] = [batch for batch in batches if batch.upload_id != upload.pk]

    def apply_random_edit(self):
        start_hour, end_hour = self.choose_period()
        action = self.random.choice(
            ["reject", "offset", "shift", "shift", "set", "keep", "qualify"]
        )
        if action in ("reject", "offset", "qualify") and self.random.random() < 0.2:
            end_hour = OPEN_ENDED_HOUR
        amount = self.random.choice([-7, -2, 3, 8])
        start = get_time_at_hour(start_hour)
        edit = RangeEdit(
            action,
            start,
            None if end_hour == OPEN_ENDED_HOUR else get_time_at_hour(end_hour),
            offset=amount,
            seconds=amount * 3600,
            code="ice",
            times=[start],
            values=[amount],
        )
        affected_hours = set(range(start_hour, min(end_hour, MAX_REACHABLE_HOUR) + 1))
        if action == "shift":
            affected_hours |= {hour + amount for hour in affected_hours}
        try:
            decision = range_decisions.apply_edit(self.user, self.series, edit)
        except PeriodLockedError:
            assert affected_hours & self.model.approved_hours
            raise
        assert not affected_hours & self.model.approved_hours
        if action == "set":
            self.record_replacement(decision, {start_hour: amount})
        else:
            hours = range(start_hour, end_hour + 1)
            self.model.decisions[decision.pk] = ModelDecision(action, hours, amount)

    def record_replacement(self, decision, values):
        """Add an accept or a set, which publishes `values`, to the model."""
        existing_hours = set(self.model.compute_published_values())
        if decision.action == "set":
            existing_hours |= set(self.model.compute_raw_values())
        replacements = {hour: (value, hour not in existing_hours) for hour, value in values.items()}
        self.model.decisions[decision.pk] = ModelDecision("replace", range(0), replacements)

    def accept_random_episode(self):
        if episodes := run_fake_check(self.series):
            decision = episode_decisions.accept_episode(self.user, self.random.choice(episodes))
            start_hour, end_hour = (
                int((time - get_time_at_hour(0)).total_seconds() // 3600)
                for time in (decision.start, decision.end)
            )
            hours = range(start_hour, end_hour + 1)
            self.record_replacement(decision, dict.fromkeys(hours, SUGGESTED_VALUE))

    def undo_random_decision(self):
        if self.model.decisions:
            decision_id = self.random.choice([*self.model.decisions])
            episode_decisions.undo_decision(self.user, self.series.decisions.get(pk=decision_id))
            del self.model.decisions[decision_id]

    def run_check(self):
        run_fake_check(self.series, spike_threshold=self.random.choice([0.5, 4]))

    def approve_random_period(self):
        run_fake_check(self.series)
        start_hour, end_hour = self.choose_period()
        approve_hours(self.series, start_hour, end_hour)
        self.model.approved_hours |= build_half_hour_set(start_hour, end_hour)

    def reopen_random_period(self):
        if not self.model.approved_hours:
            return
        start_hour = int(self.random.choice(sorted(self.model.approved_hours)))
        end_hour = start_hour + self.random.randrange(6)
        reopen_hours(self.series, start_hour - 0.5, end_hour + 0.5)
        self.model.approved_hours -= build_half_hour_set(start_hour - 0.5, end_hour + 0.5)
        held_imports = self.model.held_imports
        self.model.held_imports = []
        for values, replace, upload_id in held_imports:
            self.model.import_values(values, replace, upload_id)


def build_half_hour_set(start_hour, end_hour):
    """Return the set of multiples of 0.5 from `start_hour` to `end_hour` inclusive."""
    return {index / 2 for index in range(int(2 * start_hour), int(2 * end_hour) + 1)}


def read_rows(series, changed_since=None):
    """Return a `PublishedRow` by hour."""
    selection = SeriesSelection(changed_since=changed_since)
    rows = published_series.read_assessed_rows(series, selection, include_bands=False)
    columns = [
        [
            None if isinstance(cell, float) and math.isnan(cell) else cell
            for cell in rows[name].tolist()
        ]
        for name in PublishedRow._fields
    ]
    hours = ((rows["times"] - START) // HOUR).tolist()
    return dict(zip(hours, map(PublishedRow, *columns, strict=True), strict=True))


def drop_empty_rows(rows):
    return {hour: row for hour, row in rows.items() if row.value is not None or row.raw is not None}


def assert_matches_model(series, rows, model):
    published_values = {
        hour: (row.value, row.qualifier) for hour, row in rows.items() if row.value is not None
    }
    assert published_values == model.compute_published_values()
    raw_values = {hour: row.raw for hour, row in rows.items() if row.raw is not None}
    assert raw_values == model.compute_raw_values()
    approved_hours = {hour for hour, row in rows.items() if row.approved}
    assert approved_hours == model.approved_hours & rows.keys()
    held_hours = set((held_values.read_held_rows(series)["times"] - START) // HOUR)
    assert held_hours == model.get_held_hours()


@pytest.mark.parametrize("seed", range(5))
def test_published_series_matches_reference_model_after_every_operation(network, seed):
    runner = OperationRunner(network, create_member(network, Role.ADMINISTRATOR), seed)
    model = runner.model
    initial_values = {hour: hour % 7 for hour in range(HOUR_COUNT) if hour != 4}
    runner.import_values(initial_values, replace=False)
    population = [
        runner.accept_random_episode,
        runner.approve_random_period,
        runner.run_check,
        runner.apply_random_edit,
        runner.import_random_values,
        runner.repeat_last_import,
        runner.reopen_random_period,
        runner.undo_random_decision,
        runner.withdraw_last_upload,
        *[runner.apply_random_edit, runner.import_random_values] * 3,  # four times as likely
    ]
    operations = [
        runner.apply_random_edit,
        runner.approve_random_period,
        runner.run_check,
        *runner.random.choices(population, k=OPERATION_COUNT),
    ]
    success_count = 0
    previous_rows = {}
    replica = {}
    cursor = datetime(2000, 1, 1, tzinfo=UTC)
    for run_operation in operations:
        try:
            run_operation()
            success_count += 1
        except PeriodLockedError:
            assert model.approved_hours
        except InvalidRequestError:
            pass
        rows = read_rows(runner.series)
        assert_matches_model(runner.series, rows, model)

        rows = drop_empty_rows(rows)
        still_approved_rows = {
            hour: row
            for hour, row in previous_rows.items()
            if row.approved and hour in model.approved_hours
        }
        assert {hour: rows.get(hour) for hour in still_approved_rows} == still_approved_rows
        previous_rows = rows

        next_cursor = change_feed.get_changes_cursor()
        replica |= read_rows(runner.series, changed_since=cursor)
        cursor = next_cursor
        assert drop_empty_rows(replica) == rows
    assert success_count > OPERATION_COUNT / 3
