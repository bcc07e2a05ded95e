// URL changes that also refresh the panels that depend on them.
import { config } from "./config.js";
import { closeEditor, getEditForm } from "./editor.js";
import { scheduleRefresh } from "./panels.js";
import { toIsoString, writeUrlState } from "./url_state.js";

/** Apply `changes` to the URL, and close the editor if the chart will show other data. */
export function navigate(changes, options) {
  const leavesEditedChannels = changes.channel && !getEditForm()?.channels?.includes(Number(changes.channel));
  const changesChartData = [...config.selection_parameters, "as_of"].some((name) => name in changes);
  if (leavesEditedChannels || changesChartData) closeEditor();
  writeUrlState(changes, options);
  scheduleRefresh();
}

/** Show an episode, series or station, such as `{ episode: 7 }`, at its default zoom. */
export function openSelection(selection) {
  navigate({ ...config.reset_selection, ...selection });
}

/** Change the filters, and go to the first item of the queue. */
export function applyFilters(filters, options) {
  navigate({ ...config.reset_selection, page: null, ...filters }, options);
}

/** Zoom the chart to a time range, given as ISO strings or epoch milliseconds. */
export function zoomToRange(start, end, options) {
  navigate({ ...config.reset_zoom, start: toIsoString(start), end: toIsoString(end) }, options);
}
