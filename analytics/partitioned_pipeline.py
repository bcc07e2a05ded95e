"""The entry points for a network of any size: they run `pipeline` on each group of series."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from analytics import partitioning, pipeline
from analytics.core.assessment import Assessment
from analytics.core.progress import ProgressCallback, ignore_progress, iterate_with_progress
from analytics.core.schema import Stored
from analytics.core.series import Key, Series
from analytics.core.settings import Settings
from analytics.detection.unsettled_shifts import flag_unsettled_rows
from analytics.model import NetworkModel
from analytics.partitioning import SeriesGroup
from analytics.serialization import codec

_MAX_DETAILED_PROGRESS_GROUPS = 3


@dataclass(frozen=True, eq=False)
class PartitionedModel:
    """The groups of a network, and the model of each."""

    groups: Annotated[list[SeriesGroup], Stored("groups")]
    models: Annotated[list[NetworkModel], Stored("models")]

    @property
    def supports_live(self) -> bool:
        return all(model.supports_live for model in self.models)

    @property
    def keys(self) -> set[Key]:
        return {key for model in self.models for key in model.keys}

    @property
    def stated_units(self) -> dict[tuple[str, str], str]:
        """The `stated_unit` of each fitted continuous series, by station and variable."""
        return {
            (key.station, key.variable): baseline.properties.stated_unit
            for model in self.models
            for key, baseline in model.continuous.baselines.items()
        }

    @property
    def diagnostics(self) -> list[str]:
        return list(
            dict.fromkeys(message for model in self.models for message in model.diagnostics)
        )

    def to_bytes(self) -> bytes:
        """Serialise to the model file format."""
        return codec.serialize_model(self, type(self))

    @classmethod
    def from_bytes(cls, data: bytes) -> PartitionedModel:
        """Load a model file. Raise ValueError if `data` is damaged or incompatible."""
        return codec.deserialize_model(data, cls)


def fit_partitioned_model(
    history: Sequence[Series],
    settings: Settings,
    progress: ProgressCallback = ignore_progress,
    include_live: bool = False,
) -> PartitionedModel:
    """Partition `history` and fit each group's model, reusing classifiers of earlier groups."""
    series_by_member = partitioning.group_series_by_member(history)
    groups = partitioning.partition_network(partitioning.list_group_members(history), settings)
    models: list[NetworkModel] = []
    for group, group_progress in _iterate_groups(groups, "Fitting the groups", progress):
        sample = [
            series
            for key in group.target_keys + group.halo_keys
            for series in partitioning.select_training_sample(series_by_member[key])
        ]
        base_model = None if group.base_group_index is None else models[group.base_group_index]
        targets = select_target_keys(sample, group.target_keys)
        model = pipeline.fit_model(
            sample, settings, group_progress, include_live, base_model=base_model, targets=targets
        )
        models.append(model)
    return PartitionedModel(groups, models)


def assess_partitioned(
    model: PartitionedModel,
    window: Sequence[Series],
    progress: ProgressCallback = ignore_progress,
    live_start: np.datetime64 | None = None,
) -> dict[Key, Assessment]:
    """Assess `window` group by group; in live mode from `live_start` on.

    Series that belong to no group are added to the first, which applies the rule checks to them.
    `window` holds whole series, so the valid values after a lasting shift get flag 2.
    """
    series_by_member = partitioning.group_series_by_member(window)
    assigned_keys = {key for group in model.groups for key in group.target_keys}
    unassigned_keys = sorted(series_by_member.keys() - assigned_keys)
    assessments: dict[Key, Assessment] = {}
    groups = _iterate_groups(model.groups, "Assessing the groups", progress)
    for index, (group, group_progress) in enumerate(groups):
        member_keys = group.target_keys + unassigned_keys if index == 0 else group.target_keys
        group_window = [
            series
            for key in sorted(member_keys + group.halo_keys)
            for series in series_by_member.get(key, [])
        ]
        if targets := select_target_keys(group_window, member_keys):
            assessments |= pipeline.assess_window(
                model.models[index], group_window, targets, group_progress, live_start
            )
    return {
        series.key: flag_unsettled_rows(assessments[series.key], series.variable)
        for series in window
        if series.key in assessments
    }


def select_target_keys(window: Iterable[Series], member_keys: Collection[Key]) -> set[Key]:
    """Return the full keys, with channels, of the series in `window` that are in `member_keys`."""
    member_keys = set(member_keys)
    return {series.key for series in window if series.key._replace(channel="") in member_keys}


def _iterate_groups(
    groups: list[SeriesGroup], stage: str, progress: ProgressCallback
) -> Iterable[tuple[SeriesGroup, ProgressCallback]]:
    """Pair each group with its callback. Many groups report only how many of them are done."""
    if len(groups) <= _MAX_DETAILED_PROGRESS_GROUPS:
        return ((group, progress) for group in groups)
    return ((group, ignore_progress) for group in iterate_with_progress(groups, stage, progress))
