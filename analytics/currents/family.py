"""The entry points of the currents family: fitting a model per grid, and assessing with it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from analytics.core.arrays import Mask, find_runs
from analytics.core.assessment import Assessment, Band, Episode, FaultKind
from analytics.core.channels import CURRENT_COMPONENTS
from analytics.core.progress import ProgressCallback
from analytics.core.series import Key, Series
from analytics.core.settings import Currents, Settings
from analytics.core.timeline import MAX_GAP_STEPS, estimate_sampling_step
from analytics.currents import rules, sampling, training
from analytics.currents.episodes import (
    GridEpisodeContext,
    build_gap_episode,
    generate_fault_episodes,
)
from analytics.currents.grid import Grid, group_grid_series, parse_cell_coordinates
from analytics.currents.lattice import Lattice
from analytics.currents.model import CONTEXT_STEPS, GridModel
from analytics.currents.results import assess_maps
from analytics.currents.rules import GridScales
from analytics.detection.assessment_builder import FlagColumns, assemble_assessment
from analytics.family import AssessContext, FitContext, FitResult, Mode
from analytics.numerics.sampling import create_seeded_rng

_MIN_TRAINING_VECTORS = 500


class CurrentsFamily:
    """The `Family` of radar grids. Its model is a `GridModel` for each station."""

    def fit(
        self, history: Sequence[Series], context: FitContext[dict[str, GridModel]]
    ) -> FitResult[dict[str, GridModel]]:
        if not history:
            return FitResult({}, [])
        from analytics.numerics.torch_utils import use_single_thread

        with use_single_thread():
            models = {
                station: _fit_grid(grid_series, context.settings, context.progress, context.modes)
                for station, grid_series in group_grid_series(history).items()
            }
        diagnostics = [
            f"{station} has under {_MIN_TRAINING_VECTORS} usable vectors, so only the rules apply."
            for station, model in models.items()
            if model.delayed_detector is None
        ]
        return FitResult(models, diagnostics)

    def assess(
        self, model: dict[str, GridModel], window: Sequence[Series], context: AssessContext
    ) -> dict[Key, Assessment]:
        """Assess the grids that hold a target. A grid without a model gets only the rule checks."""
        from analytics.numerics.torch_utils import use_single_thread

        assessments: dict[Key, Assessment] = {}
        for station, grid_series in group_grid_series(window).items():
            if any(series.key in context.targets for series in grid_series):
                grid_model = model.get(station) or _build_rules_only_model(grid_series, Currents())
                with use_single_thread():
                    assessments |= _generate_assessments(grid_model, grid_series, context)
        return assessments


def _build_rules_only_model(grid_series: Sequence[Series], settings: Currents) -> GridModel:
    cell_names = sorted({series.key.channel for series in grid_series})
    step = estimate_sampling_step(max((series.times for series in grid_series), key=len))
    return GridModel(
        limits=settings.model_dump(by_alias=True),
        lattice=Lattice.from_coordinates(parse_cell_coordinates(cell_names)),
        scales=GridScales(change_scale=1, roughness=1),
        step_seconds=float(step / np.timedelta64(1, "s")),
        delayed_detector=None,
        live_detector=None,
    )


def _fit_grid(
    history: list[Series], settings: Settings, progress: ProgressCallback, modes: Sequence[Mode]
) -> GridModel:
    """Fit one grid's detectors to a sample of the vectors that pass the rule checks."""
    model = _build_rules_only_model(history, settings.currents)
    rng = create_seeded_rng("currents")
    samples = []
    for subgrid_series in sampling.sample_subgrids(history, rng):
        grid = Grid.from_series(subgrid_series, CONTEXT_STEPS)
        maps = grid.build_maps(model.lattice)
        samples.append(maps.with_mask(rules.check_vectors(grid, maps, model.settings) > 0))
    scales = GridScales.from_maps(sampling.concatenate_maps(samples))
    samples = [
        sample.with_mask(rules.check_maps(sample, scales, is_live=False)[:, None] > 0)
        for sample in samples
    ]
    maps = sampling.concatenate_maps(samples)
    if np.isfinite(maps.values).sum() < _MIN_TRAINING_VECTORS:
        return model

    clean_maps = training.clean_training_maps(maps, scales.change_scale, rng, progress)
    detectors = {}
    for mode in modes:
        estimators = training.fit_grid_estimators(
            clean_maps, scales.change_scale, rng, is_live=mode is Mode.LIVE
        )
        detectors[mode] = training.fit_currents_detector(
            maps, clean_maps, estimators, settings, rng, progress
        )
    return replace(
        model,
        scales=scales,
        delayed_detector=detectors[Mode.DELAYED],
        live_detector=detectors.get(Mode.LIVE),
    )


def _generate_assessments(
    model: GridModel, window: list[Series], context: AssessContext
) -> Iterator[tuple[Key, Assessment]]:
    """Assess one grid, and yield the assessment of each target (one component of one cell)."""
    grid = Grid.from_series(window, CONTEXT_STEPS, is_live=context.mode is Mode.LIVE)
    live_start = context.live_start
    first_step = 0 if live_start is None else int(np.searchsorted(grid.times, live_start))
    times = grid.times[first_step:]
    maps = grid.build_maps(model.lattice)
    rule_kinds = rules.check_vectors(grid, maps, model.settings)
    result = assess_maps(maps, rule_kinds, model, first_step, context)
    columns = result.build_columns()

    maps = maps.select_steps(slice(first_step, None))
    episode_context = GridEpisodeContext(
        grid, times, maps, model.settings, model.scales.change_scale
    )
    # By cell, fault and component.
    fault_episodes: list[list[list[Episode]]] = [[] for _ in grid.cells]
    for cell, pair in generate_fault_episodes(result, columns.flag, columns.level, episode_context):
        fault_episodes[cell].append(pair)
    del maps, rule_kinds, episode_context  # free these large arrays before allocating the output

    gaps_by_cell = [
        _find_gaps(cell_name, result.kinds[cell] == FaultKind.GAP, grid, first_step)
        for cell, cell_name in enumerate(grid.cells)
    ]
    for component, variable in enumerate(CURRENT_COMPONENTS):
        for cell, series, steps in grid.iterate_cell_series(variable):
            if series.key not in context.targets:
                continue
            values = np.full(len(grid.times), np.nan)
            values[steps] = series.values
            gap_episodes, has_row = gaps_by_cell[cell]
            episodes = [pair[component] for pair in fault_episodes[cell]] + gap_episodes
            assessment = assemble_assessment(
                times,
                values[first_step:],
                FlagColumns._make(column[cell] for column in columns),
                Band._make(result.suggestion[:, component, cell]),
                {name: Band._make(band[:, component, cell]) for name, band in result.bands.items()},
                sorted(episodes, key=lambda episode: episode.start),
            )
            if has_row is not None:
                assessment = replace(assessment.select_rows(has_row), episodes=assessment.episodes)
            yield series.key, assessment


def _find_gaps(
    cell_name: str, is_missing: Mask, grid: Grid, first_step: int
) -> tuple[list[Episode], Mask | None]:
    """Return a cell's gap episodes, and which steps get a result row (None if all do).

    `is_missing` starts at `first_step`. A gap of over `MAX_GAP_STEPS` gets no rows.
    """
    if not is_missing.any():
        return [], None
    times, end_times = grid.times[first_step:], grid.end_times[first_step:]
    step_counts = grid.step_counts[first_step:]
    episodes = []
    has_row = np.ones(len(times), bool)
    for start, end in zip(*find_runs(is_missing), strict=True):
        count = int(step_counts[start:end].sum())
        episodes.append(build_gap_episode(cell_name, times[start], end_times[end - 1], count))
        if count > MAX_GAP_STEPS:
            has_row[start:end] = False
    return episodes, None if has_row.all() else has_row
