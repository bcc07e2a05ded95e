// Handles the ChartState that arrives with each rendering of the chart (chart/panel.py).
import { queryOne } from "./dom.js";
import { showEditPreview } from "./editor.js";
import { showNotification } from "./notifications.js";
import { syncPage } from "./page_sync.js";
import { markChartInputsCurrent, scheduleRefresh } from "./panels.js";
import { chartState, isChartLoading, setBusyFlags, setChartState } from "./state.js";
import { writeUrlState } from "./url_state.js";

// How long commands are ignored after the server has changed what they would decide.
const TARGET_CHANGE_LOCKOUT_MS = 1000;

let expectedRequestId;

/** Ignore the responses to earlier chart requests; optionally block commands until this one's. */
export function expectChartResponse(requestId, { blocksCommands }) {
  expectedRequestId = requestId;
  if (blocksCommands) setBusyFlags({ isChartLoading: true });
}

export function handleChartState(state) {
  if (state.request_id !== expectedRequestId) return;
  const previous = chartState;
  setChartState(state);
  queryOne("#error-banner").hidden = true;
  if (!isChartLoading()) guardAgainstChangedTarget(previous, state);
  writeUrlState(state.url_changes, { replace: true });
  markChartInputsCurrent();
  showEditPreview(state.edit_preview);
  syncPage();
  runAfterNextPaint(() => {
    if (state.request_id !== expectedRequestId) return;
    setBusyFlags({ isChartLoading: false });
    scheduleRefresh();
  });
}

/** Block commands briefly if a background refresh has changed what a key press would decide. */
function guardAgainstChangedTarget(previous, current) {
  const isDecidable = current.edit_preview || current.episode?.allowed_actions.length;
  if (!isDecidable || serializeTarget(previous) === serializeTarget(current)) return;
  if (previous.episode?.id === current.episode?.id) {
    showNotification("A re-check or a colleague has just changed this. Look at it again.", { isError: true });
  }
  setBusyFlags({ isTargetChanged: true });
  setTimeout(() => setBusyFlags({ isTargetChanged: false }), TARGET_CHANGE_LOCKOUT_MS);
}

function serializeTarget({ edit_preview: preview, episode }) {
  return JSON.stringify(preview?.version ? [preview.version, preview.range, preview.form] : episode?.versions);
}

function runAfterNextPaint(callback) {
  requestAnimationFrame(() => setTimeout(callback));
}
