"""The summaries that `qcportal read` and `qcportal check` print."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np

from analytics.core.assessment import Assessment, Episode, FaultKind, Flag
from analytics.core.channels import is_cell
from analytics.core.formatting import format_count
from analytics.core.series import Key
from analytics.core.variables import get_variable
from qcportal.cli.console import echo
from stations.formats.records import Record, TimeBasis

MAX_PRINTED_SERIES = 40
MAX_PRINTED_FAULTS = 5
MAX_PRINTED_NOTES = 8

type RecordEpisode = tuple[Record, Episode]


def print_record_summary(records: list[Record]) -> None:
    """Print a table with one row per station and variable, over all its cells or depths."""
    header = ["station", "variable", "values", "missing", "from", "to", "range", "unit"]
    records_by_series: dict[tuple[str, str], list[Record]] = defaultdict(list)
    for record in records:
        records_by_series[record.key.station, record.key.variable].append(record)
    printed_series = list(records_by_series.values())[:MAX_PRINTED_SERIES]
    echo()
    _print_table([header, *map(_build_summary_row, printed_series)])
    if len(records_by_series) > MAX_PRINTED_SERIES:
        echo(f"... and {len(records_by_series) - MAX_PRINTED_SERIES:,} more")


def format_series_key(key: Key) -> str:
    """Return "STATION VARIABLE", followed by "at CHANNEL" if `key` has a channel."""
    name = f"{key.station} {key.variable}"
    return f"{name} at {key.channel}" if key.channel else name


def print_check_summary(
    assessments: Mapping[Key, Assessment], records: list[Record], notes: list[str]
) -> None:
    """Print the flag counts, the most severe faults and the first `notes`."""
    _print_flag_counts(assessments)
    episodes = [
        (record, episode) for record in records for episode in assessments[record.key].episodes
    ]
    if shift_count := sum(bool(episode.shift) for _, episode in episodes):
        echo(f"{format_count(shift_count, 'lasting shift')}: later valid values may have flag 2.")
    _print_episodes(_merge_incidents(episodes))
    if notes:
        echo("\nNotes:")
    for note in notes[:MAX_PRINTED_NOTES]:
        echo(f"  {note}")
    if len(notes) > MAX_PRINTED_NOTES:
        echo(f"  ... and {len(notes) - MAX_PRINTED_NOTES:,} more")


def _print_flag_counts(assessments: Mapping[Key, Assessment]) -> None:
    counts = {
        flag: sum(int((assessment.flag == flag).sum()) for assessment in assessments.values())
        for flag in Flag
    }
    value_count = sum(counts.values()) - counts[Flag.MISSING]
    flagged_count = counts[Flag.SUSPECT] + counts[Flag.FAIL]
    flagged_fraction = flagged_count / max(value_count, 1)
    echo(
        f"\n{format_count(value_count, 'value')}: {flagged_count:,} flagged "
        f"({flagged_fraction:.2%}; {counts[Flag.SUSPECT]:,} suspect, {counts[Flag.FAIL]:,} fail), "
        f"{counts[Flag.NOT_EVALUATED]:,} not evaluated. {counts[Flag.MISSING]:,} missing."
    )


def _merge_incidents(episodes: list[RecordEpisode]) -> list[RecordEpisode]:
    """Keep the most severe episode of each incident, sorted by the incident's total severity.

    An incident is a group of related episodes at one station. Other episodes stay separate.
    """
    most_severe: dict[object, RecordEpisode] = {}
    total_severity: dict[object, float] = defaultdict(float)
    by_severity = sorted(episodes, key=lambda pair: -pair[1].severity)
    for index, (record, episode) in enumerate(by_severity):
        group_key = (record.key.station, episode.incident) if episode.incident else index
        most_severe.setdefault(group_key, (record, episode))
        total_severity[group_key] += episode.severity
    return [most_severe[key] for key in sorted(most_severe, key=lambda key: -total_severity[key])]


def _print_episodes(episodes: list[RecordEpisode]) -> None:
    """Print the numbers of faults and gaps, and the first faults with their reasons."""
    faults = [(record, episode) for record, episode in episodes if episode.kind != FaultKind.GAP]
    kind_counts = Counter(fault.kind.label for _, fault in faults).most_common()
    fault_text = format_count(len(faults), "fault")
    if kind_counts:
        fault_text += f" ({', '.join(f'{count:,} {kind}' for kind, count in kind_counts)})"
    echo(f"{fault_text} and {format_count(len(episodes) - len(faults), 'gap')}.")
    if faults:
        echo("\nWorst first:")
    for record, fault in faults[:MAX_PRINTED_FAULTS]:
        location = (
            f"{format_series_key(record.key)}, {_format_time(fault.start, record.time_basis)}"
        )
        echo(f"  {location}: {fault.kind.label}, level {fault.level:d}\n    {fault.reason}")


def _build_summary_row(channels: list[Record]) -> list[str]:
    """Return the table row for the records of one station and variable."""
    first = channels[0]
    all_values = np.concatenate([channel.values for channel in channels])
    values = all_values[~np.isnan(all_values)]
    variable = first.key.variable
    if first.key.channel:
        variable += f" ({format_count(len(channels), 'cell' if is_cell(first.key) else 'depth')})"
    unit = get_variable(first.key.variable).unit or first.unit
    return [
        first.key.station,
        variable,
        f"{len(values):,}",
        f"{len(all_values) - len(values):,}",
        _format_time(min(channel.times[0] for channel in channels), first.time_basis),
        _format_time(max(channel.times[-1] for channel in channels), first.time_basis),
        f"{values.min():g} to {values.max():g}" if len(values) else "",
        unit if first.unit in ("", unit) else f"{unit} (from {first.unit})",
    ]


def _format_time(time: np.datetime64, time_basis: TimeBasis) -> str:
    if time_basis is TimeBasis.DATE:
        return str(np.datetime_as_string(time, "D"))
    return str(np.datetime_as_string(time, "m", "UTC" if time_basis is TimeBasis.UTC else "naive"))


def _print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        echo("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
