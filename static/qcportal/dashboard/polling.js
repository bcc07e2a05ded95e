// Polls the status bar's panel (panels/status_bar.py) for version tokens, and reports each kind of
// change to panels.js, which refreshes only the panels that depend on it.
import { config } from "./config.js";
import { queryOne } from "./dom.js";
import { invalidatePanel, notifyChange, requestPanel } from "./panels.js";
import { chartState, isChartLoading } from "./state.js";
import { readUrlState } from "./url_state.js";

const POLL_INTERVAL_MS = 3000;
// Check results change with every live value, and the panels that show them are costly to render.
const MIN_CHECK_REFRESH_INTERVAL_MS = 15000;
const POLLS_PER_FULL_POLL = 3; // the others are brief

let pollingState; // the server's latest PollingState
let pollCount = 0;
let isPointerDown = false; // a refresh would interrupt a drag, or move a row during a click
let lastCheckRefresh = { token: undefined, time: 0 };

export function startPolling() {
  for (const type of ["pointerdown", "pointermove", "pointerup"]) {
    window.addEventListener(type, ({ buttons }) => (isPointerDown = buttons > 0), true);
  }
  pollServer();
  setInterval(pollServer, POLL_INTERVAL_MS);
}

export function handlePollingState(current) {
  const previous = pollingState;
  if (previous) notifyNetworkChanges(previous, current);
  else lastCheckRefresh = { token: current.check_token, time: -MIN_CHECK_REFRESH_INTERVAL_MS };
  const { series } = chartState;
  const isChartStale = series && current.series_id === series.id && current.series_token !== series.version_token;
  if (isChartStale && !isChartLoading()) notifyChange("series");
  pollingState = { ...current, last_decision_id: Math.max(current.last_decision_id, previous?.last_decision_id ?? 0) };
  // The chart that is loading may be older than this token. Clearing it makes the next poll compare.
  if (isChartLoading()) pollingState.series_token = null;
  notifyCheckChangeThrottled();
}

/** Record the user's own decision, so that the next poll does not refresh the panels again. */
export function setLastDecisionId(decisionId) {
  if (pollingState) pollingState = { ...pollingState, last_decision_id: decisionId };
}

function pollServer() {
  if (document.hidden || isPointerDown) return;
  const { screen } = readUrlState();
  const isBrief = ++pollCount % POLLS_PER_FULL_POLL > 0 && screen !== "approval";
  requestPanel("status", { previous_state: pollingState, is_brief: isBrief });
  const hasFailedRequest = !queryOne("#error-banner").hidden;
  if (hasFailedRequest) notifyChange(...config.change_kinds);
  if (screen === "runs") invalidatePanel("screen");
  notifyCheckChangeThrottled();
}

function notifyNetworkChanges(previous, current) {
  if (previous.queue_token !== current.queue_token) notifyChange("queue");
  if (previous.last_decision_id < current.last_decision_id || previous.review_token !== current.review_token) notifyChange("review");
  if (previous.period_revision !== current.period_revision) notifyChange("approval_period");
}

function notifyCheckChangeThrottled() {
  const isTooSoon = performance.now() < lastCheckRefresh.time + MIN_CHECK_REFRESH_INTERVAL_MS;
  if (lastCheckRefresh.token === pollingState?.check_token || isTooSoon) return;
  lastCheckRefresh = { token: pollingState.check_token, time: performance.now() };
  notifyChange("check");
}
