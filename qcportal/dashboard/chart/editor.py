"""Previews the editor's form: the values that saving it would publish, and a description."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np

from analytics.core.formatting import format_count
from qcportal.dashboard.chart.context import ChartContext
from qcportal.dashboard.chart.edit_form import EditForm, hash_correction
from qcportal.dashboard.chart.state import EditPreviewState
from qcportal.dashboard.components import format_request_error
from qcportal.dashboard.panels.history import describe_decision
from qcportal.dashboard.panels.visits import format_correction_title
from stations.services.errors import InvalidRequestError, NotFoundError
from stations.services.review import estimates, undo
from stations.services.review.preview import DecisionPreview
from stations.services.review.range_decisions import RangeEdit, preview_edit
from stations.storage import column_ops

MAX_LISTED_LATER_DECISIONS = 3
DRIFT_EDGE_ROWS = 3  # rows at each end of the range to which the default drift is fitted
DRIFT_SIGNIFICANT_DIGITS = 3  # of the largest error; the default drift is rounded likewise


@dataclass(frozen=True)
class EditPreview:
    """A preview: `state` is for the editor, and `values` for the figure."""

    state: EditPreviewState
    values: DecisionPreview | None = None  # None if the form is invalid


def build_edit_preview(chart: ChartContext, form: EditForm) -> EditPreview:
    """Preview `form` on the chart's series. An invalid form gives a message and cannot be saved."""
    context = chart.dashboard
    # The editor shows as many of these as were computed before an error.
    title = ""
    time_range: tuple[datetime, datetime | None] | None = None
    default_offsets: dict[str, str] = {}
    estimators: list[str] = []
    try:
        if form.action == "undo":
            return _preview_undo(chart, form)
        if form.action == "visit":
            visit = form.get_visit(context, chart.series)
            title = format_correction_title(visit, form.correction_method)
        else:
            time_range = form.parse_period()
        if form.action == "estimate":
            assessment = form.read_assessment(context, chart.series, include_bands=True)
            estimators = estimates.list_estimators(assessment)
            if estimators and form.estimator not in estimators:
                form = form.model_copy(update={"estimator": estimators[0]})
        default_offsets = _estimate_default_offsets(chart, form)
        form = form.model_copy(
            update={name: text for name, text in default_offsets.items() if not getattr(form, name)}
        )
        edit = form.build_edit(context, chart.series)
        preview = preview_edit(context.user, chart.series, edit)
    except InvalidRequestError as error:
        return EditPreview(
            EditPreviewState(
                message=format_request_error(error),
                title=title,
                range=time_range,
                default_offsets=default_offsets,
                estimators=estimators,
            )
        )
    if edit.visit:
        form = form.model_copy(update={"correction_hash": hash_correction(edit)})
    state = EditPreviewState(
        message=_describe_edit(chart, edit, preview),
        title=title,
        range=(edit.start, edit.end),
        default_offsets=default_offsets,
        estimators=estimators,
        form=form,
        version=preview.version,
    )
    return EditPreview(state, preview)


def _preview_undo(chart: ChartContext, form: EditForm) -> EditPreview:
    context = chart.dashboard
    decision = context.all_decisions.filter(pk=form.decision_id, series=chart.series).first()
    if decision is None:
        raise NotFoundError("This decision is not about this series.")
    preview = undo.preview_undo(context.user, decision, form.include_batch)
    message = f"Undoing changes {format_count(preview.affected_count, 'value')} of this series."
    if later_decisions := preview.later_decisions:
        descriptions = "; ".join(
            describe_decision(context, later_decision)
            for later_decision in later_decisions[:MAX_LISTED_LATER_DECISIONS]
        )
        ending = "; …" if len(later_decisions) > MAX_LISTED_LATER_DECISIONS else "."
        count_text = format_count(len(later_decisions), "later decision")
        message += f" {count_text} on top will stand: {descriptions}{ending}"
    other_batch_count = 0
    if decision.batch:
        batch = context.all_decisions.filter_active().filter(batch=decision.batch)
        other_batch_count = batch.exclude(pk=decision.pk).count()
    state = EditPreviewState(
        message=message,
        title=f"Undo: {describe_decision(context, decision)}",
        range=(decision.start, decision.end),
        other_batch_count=other_batch_count,
        form=form,
    )
    return EditPreview(state, preview)


def _estimate_default_offsets(chart: ChartContext, form: EditForm) -> dict[str, str]:
    """Estimate the offset fields from the errors (suggested minus published), by field name.

    An offset is the median error. A drift is a line fitted to the errors at both ends of the
    range only: suggestions are most accurate next to valid values, and a fit to all rows could
    leave a step at the ends.
    """
    if form.action not in ("offset", "drift"):
        return {}
    rows = form.read_assessment(chart.dashboard, chart.series)
    errors = rows.suggested - rows.value
    if chart.variable.value_type == "direction":
        errors = (errors + 180) % 360 - 180
    is_finite = np.isfinite(errors)
    errors = errors[is_finite]
    if not len(errors):
        return {}
    start, end = form.parse_period()
    if form.action == "offset" or end is None:
        return {"offset": f"{np.median(errors):.3g}"}
    if len(errors) < 2:
        return {}
    elapsed = rows.times[is_finite] - column_ops.to_datetime64(start)
    range_fractions = elapsed / np.timedelta64(end - start)
    edge_row_count = min(DRIFT_EDGE_ROWS, len(errors))
    edge_indices = np.r_[:edge_row_count, -edge_row_count:0]
    slope, intercept = np.polyfit(range_fractions[edge_indices], errors[edge_indices], 1)
    decimals = DRIFT_SIGNIFICANT_DIGITS - 1 - int(np.floor(np.log10(abs(errors).max() or 1)))
    return {
        "start_offset": f"{round(intercept, decimals):zg}",
        "end_offset": f"{round(intercept + slope, decimals):zg}",
    }


def _describe_edit(chart: ChartContext, edit: RangeEdit, preview: DecisionPreview) -> str:
    """Return a sentence that says what saving `edit` would do."""
    affected = format_count(preview.affected_count, "value")
    if len(edit.channels) > 1:
        affected += f" in {len(edit.channels):,} {chart.series.layout}"
    if edit.end is None:
        affected += ", and all that arrive later"
    unit_suffix = f" {chart.variable.unit_symbol}".rstrip()
    match edit.action:
        case "accept":
            return f"Publishes the suggestion for {affected}."
        case "keep":
            return f"Vouches for {affected}."
        case "reject":
            return f"Withholds {affected}. The raw record keeps them."
        case "offset":
            return f"Adds {edit.offset:+g}{unit_suffix} to {affected}."
        case "drift":
            offsets = f"{edit.offset:+g} to {edit.end_offset:+g}{unit_suffix}"
            return f"Adds from {offsets}, evenly in time, to {affected}."
        case "qualify":
            closing_comma = "," if edit.end is None else ""
            return f"Marks {affected}{closing_comma} as {edit.code}. No value changes."
        case "shift":
            return _describe_shift(edit, preview, affected)
        case "set" if edit.estimator:
            return f"Publishes the {edit.estimator} estimate for {affected}."
        case "set" if edit.times:
            # Pasted times may lie outside the range and the chart, so the sentence names them.
            formatter = chart.dashboard.get_time_formatter(chart.series)
            period = formatter.format_period(min(edit.times), max(edit.times))
            new_count = int((np.isnan(preview.before) & ~np.isnan(preview.after)).sum())
            new_text = f"; {new_count:,} where there was none" if new_count else ""
            return f"Sets {affected}, {period}{new_text}."
    return f"Sets {affected}."


def _describe_shift(edit: RangeEdit, preview: DecisionPreview, affected: str) -> str:
    direction = "later" if edit.seconds > 0 else "earlier"
    text = f"Moves the range {abs(edit.seconds) / 60:g} min {direction}, which changes {affected}"
    is_overwritten = ~np.isnan(preview.before) & (preview.before != preview.after)
    is_overwritten[column_ops.find_time_slice(preview.times, edit.start, edit.end)] = False
    if overwritten_count := int(is_overwritten.sum()):
        text += f" and overwrites {overwritten_count:,} beyond the range"
    return f"{text}."
