// Requests each panel from the server when one of its dependencies has changed. The dependencies
// are declared in Python, with `register_panel` (callbacks.py), and arrive in `config.panels`.
import { getSelectionKey } from "./calendar.js";
import { expectChartResponse } from "./chart.js";
import { config } from "./config.js";
import { getEditForm } from "./editor.js";
import { syncPage } from "./page_sync.js";
import { chartState, getRequestedMapTime, isChartLoading } from "./state.js";
import { readUrlState } from "./url_state.js";

// The values of the parameters that a panel's Python function may declare, by parameter name.
const ARGUMENT_GETTERS = {
  series_id: () => chartState.series?.id ?? 0,
  channel: () => chartState.series?.channel,
  window: () => chartState.series?.window,
  map_time: getRequestedMapTime,
  edit_form: getEditForm,
  selection_key: getSelectionKey,
};

const changeCounts = Object.fromEntries(config.change_kinds.map((kind) => [kind, 0]));
const lastSnapshots = new Map(); // by panel name: its dependencies at its last request
let lastRequestId = 0;
let isRefreshScheduled = false;

/** Trigger a panel's Dash callback and return the request's id. `overrides` supplies arguments. */
export function requestPanel(name, overrides = {}) {
  const requestId = ++lastRequestId;
  const panelArguments = collectArguments(name, { request_id: requestId, ...overrides });
  // The id makes every request distinct, so Dash never skips one as unchanged.
  const data = { request_id: requestId, url_state: readUrlState(), arguments: panelArguments };
  dash_clientside.set_props(config.panels[name].trigger_id, { data });
  return requestId;
}

/** Refresh the stale panels in a microtask, so that several changes share one refresh. */
export function scheduleRefresh() {
  if (!isRefreshScheduled) queueMicrotask(refreshStalePanels);
  isRefreshScheduled = true;
}

/** Refresh the panels that depend on server-side changes of these kinds (`ChangeKind`). */
export function notifyChange(...kinds) {
  for (const kind of kinds) changeCounts[kind]++;
  scheduleRefresh();
}

/** Refresh a panel even if none of its dependencies has changed. */
export function invalidatePanel(name) {
  lastSnapshots.delete(name);
  scheduleRefresh();
}

/** Record that the chart matches the current URL, which its own response has just completed. */
export function markChartInputsCurrent() {
  lastSnapshots.set("chart", { ...takeSnapshot("chart"), changes: lastSnapshots.get("chart").changes });
}

function collectArguments(name, overrides) {
  const getValue = (argument) => (argument in overrides ? overrides[argument] : ARGUMENT_GETTERS[argument]());
  return Object.fromEntries(config.panels[name].arguments.map((argument) => [argument, getValue(argument)]));
}

function isPanelActive({ active_when: conditions }) {
  if (!conditions) return true;
  const values = { ...readUrlState(), layout: chartState.series?.layout };
  return Object.entries(conditions).some(([name, expected]) => (expected === config.any_value ? values[name] : values[name] === expected));
}

/** Serialise the current values of a panel's dependencies; undefined for an inactive panel. */
function takeSnapshot(name) {
  const { dependencies } = config.panels[name];
  if (!isPanelActive(dependencies)) return undefined;
  const urlState = readUrlState();
  const urlValues = dependencies.url_parameters.map((parameter) => urlState[parameter]);
  return {
    inputs: JSON.stringify([urlValues, collectArguments(name, { request_id: null })]),
    changes: dependencies.change_kinds.map((kind) => changeCounts[kind]).join(),
  };
}

/** Store a new snapshot of the panel's dependencies, and return how it differs from the last. */
function updateSnapshot(name) {
  const previous = lastSnapshots.get(name);
  const current = takeSnapshot(name);
  lastSnapshots.set(name, current);
  const hasNewInputs = previous?.inputs !== current?.inputs;
  return { hasNewInputs, isStale: hasNewInputs || previous?.changes !== current?.changes };
}

// The other panels wait for the chart, so that they never delay the next episode. On page load,
// those that take no arguments start at once.
function refreshStalePanels() {
  isRefreshScheduled = false;
  const chart = updateSnapshot("chart");
  if (chart.isStale) expectChartResponse(requestPanel("chart"), { blocksCommands: chart.hasNewInputs });
  syncPage();
  for (const [name, panel] of Object.entries(config.panels)) {
    if (!panel.dependencies) continue;
    const startsAtOnce = !panel.arguments.length && !lastSnapshots.has(name);
    if ((startsAtOnce || !isChartLoading()) && updateSnapshot(name).isStale) requestPanel(name);
  }
}
