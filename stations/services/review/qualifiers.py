"""Qualifiers: codes such as `ice` that annotate a time range without changing its values."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
from django.db.models import Q

from analytics.core.arrays import Mask
from stations.models import Action, Decision, Network, Qualifier, Series
from stations.models.qualifier import QUALIFIER_CODE_PATTERN
from stations.services.errors import InvalidRequestError
from stations.services.publication.replay import PublishedSeries, find_covered_rows
from stations.storage.arrow_codec import Strings
from stations.storage.column_ops import IndexRows
from stations.storage.selection import ALL_ROWS, SeriesSelection

DEFAULT_QUALIFIERS = {
    "ice": "Ice affects the reading",
    "snow": "Snow affects the reading",
    "estimated": "Estimated, not measured",
    "dry": "The sensor or the bed is dry",
}
_IS_QUALIFY_ACTION = Q(action=Action.QUALIFY)


def get_qualifiers_by_code(network: Network) -> dict[str, Qualifier]:
    """Return the default qualifiers and those stored for `network`, which take precedence."""
    defaults = [
        Qualifier(network=network, code=code, meaning=meaning, representative=False)
        for code, meaning in DEFAULT_QUALIFIERS.items()
    ]
    return {qualifier.code: qualifier for qualifier in (*defaults, *network.qualifiers.all())}


def get_or_create_qualifier(
    network: Network, code: str, meaning: str = "", representative: bool = True
) -> Qualifier:
    """Return the qualifier `code`. `meaning` and `representative` apply only if it is new."""
    if not re.match(QUALIFIER_CODE_PATTERN, code):
        raise InvalidRequestError(
            f"A qualifier has 1 to 20 characters and no comma, unlike {code[:40]!r}."
        )
    return get_qualifiers_by_code(network).get(code) or network.qualifiers.create(
        code=code, meaning=meaning, representative=representative
    )


def is_qualifier_used(qualifier: Qualifier) -> bool:
    """Return whether any decision, even an undone one, refers to `qualifier`."""
    return Decision.objects.filter(
        _IS_QUALIFY_ACTION,
        series__station__network=qualifier.network,
        parameters__code=qualifier.code,
    ).exists()


def build_qualifier_decision(
    series: Series, start: datetime, end: datetime | None, code: str, value_count: int
) -> Decision:
    """Build an unsaved decision that applies `code`, for `decision_log.write_decisions`."""
    return Decision(
        action=Action.QUALIFY,
        series=series,
        start=start,
        end=end,
        count=value_count,
        parameters={"code": code},
    )


def list_qualifier_decisions(series: Series, selection: SeriesSelection) -> list[Decision]:
    """Return the active qualifier decisions that overlap `selection`, with end times applied."""
    decisions = (
        Decision.objects.filter(series=series)
        .filter_overlapping(selection.start, selection.end)
        .select_related("user")
        .list_effective(_IS_QUALIFY_ACTION, selection.as_of)
    )
    for decision in decisions:
        decision.series = series  # avoids a query per decision
    # An open-ended decision may have been ended before the selection starts.
    return [
        decision
        for decision in decisions
        if not (decision.end and selection.start and decision.end < selection.start)
    ]


def build_qualifier_column(
    series: Series, rows: IndexRows, selection: SeriesSelection = ALL_ROWS
) -> Strings:
    """Return each row's qualifier codes in alphabetical order, joined by commas."""
    row_count = len(rows["times"])
    masks_by_code: dict[str, Mask] = defaultdict(lambda: np.zeros(row_count, bool))
    for decision in list_qualifier_decisions(series, selection):
        masks_by_code[decision.code][find_covered_rows(rows, decision)] = True
    column = np.full(row_count, "", object)
    for code, has_code in sorted(masks_by_code.items()):
        needs_comma = has_code & (column != "")
        column[needs_comma] += f",{code}"
        column[has_code & ~needs_comma] = code
    return column


def find_unrepresentative_decisions(all_series: Sequence[Series]) -> dict[int, list[Decision]]:
    """Return, by series id, the qualifier decisions whose ranges are excluded from fitting.

    All the series must belong to one network.
    """
    decisions_by_series = defaultdict(list)
    decisions = Decision.objects.filter(series__in=all_series).list_effective(_IS_QUALIFY_ACTION)
    if decisions:
        qualifiers_by_code = get_qualifiers_by_code(all_series[0].station.network)
        for decision in decisions:
            if not qualifiers_by_code[decision.code].representative:
                decisions_by_series[decision.series_id].append(decision)
    return decisions_by_series


def mask_unrepresentative_rows(
    published: PublishedSeries, decisions: Sequence[Decision]
) -> PublishedSeries:
    """Return `published` with missing values in the rows that `decisions` cover.

    A raw value that a reviewer replaced is retained, because it is an example of a fault.
    """
    if not decisions:
        return published
    is_masked = np.zeros(len(published.times), bool)
    for decision in decisions:
        is_masked[find_covered_rows(published.columns, decision)] = True
    return replace(
        published,
        raw=np.where(is_masked & (published.raw == published.value), np.nan, published.raw),
        value=np.where(is_masked, np.nan, published.value),
        malformed=published.malformed & ~is_masked,
        is_confirmed=published.is_confirmed & ~is_masked,
    )
