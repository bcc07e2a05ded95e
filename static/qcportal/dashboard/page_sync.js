// Updates the parts of the page that follow the URL and the chart state without a server request:
// pressed tabs, select values, disabled buttons and highlighted rows.
import { highlightCalendarSelection } from "./calendar.js";
import { positionChartOverlays } from "./chart_pointer.js";
import { redrawSelectedCells } from "./current_arrows.js";
import { isActionAllowed } from "./decisions.js";
import { queryAll, queryOne } from "./dom.js";
import { setMapMode } from "./map.js";
import { chartState, isMapWide } from "./state.js";
import { readUrlState } from "./url_state.js";

// Panels whose elements `syncPage` modifies, so it must run again when Dash replaces them.
const SYNCED_PANELS = "#queue-items, #filters, #stations, #chart-toolbar, #map-tools, #screen, #approval-summary";

export function syncPage() {
  const urlState = readUrlState();
  const screen = urlState.screen ?? "review";
  // Not every series has every pane.
  const activePane = queryOne(`[data-pane="${CSS.escape(urlState.pane)}"]`) ? urlState.pane : "chart";
  Object.assign(document.body.dataset, { screen, activePane, wideMap: isMapWide() });
  for (const tab of queryAll("[data-pane]")) tab.ariaPressed = tab.dataset.pane === activePane;
  for (const tab of queryAll(".screens button")) tab.ariaPressed = tab.name === screen;
  syncInputs(urlState);
  syncDecisionButtons();
  markCurrentRow("data-queue-item", chartState.queue_item_id);
  markCurrentRow("data-station", chartState.series?.station_id);
  highlightCalendarSelection();
  positionChartOverlays();
  redrawSelectedCells();
  setMapMode({ fitsNeighbours: activePane === "neighbours", dimsStations: Boolean(urlState.field || urlState.graph) });
}

/** Re-apply `syncPage` after Dash renders a panel, and keep the current rows scrolled into view. */
export function observePanels() {
  const panelObserver = new MutationObserver(syncPage);
  for (const panel of queryAll(SYNCED_PANELS)) panelObserver.observe(panel, { childList: true, subtree: true });
  const waveObserver = new MutationObserver(() => scrollToRow(queryOne("#waves .in-view")));
  waveObserver.observe(queryOne("#waves"), { childList: true, subtree: true, attributeFilter: ["class"] });
  new ResizeObserver(() => scrollToRow(queryOne("#stations [aria-current]"))).observe(queryOne("#stations"));
}

function syncInputs(urlState) {
  for (const select of queryAll("select[data-url-parameter]")) {
    select.value = (select.name === "series" ? chartState.series?.id : urlState[select.name]) ?? "";
  }
  const zoneButton = queryOne("#zone");
  if (zoneButton) zoneButton.textContent = urlState.local ? zoneButton.dataset.zone : "UTC";
  if (document.activeElement.id !== "search") queryOne("#search").value = urlState.search ?? "";
}

function syncDecisionButtons() {
  for (const button of queryAll("#decision-bar .actions [data-action]")) button.disabled = !isActionAllowed(button.id);
  queryOne("#snooze").firstChild.data = chartState.episode?.is_snoozed ? "Wake" : "Snooze";
}

function markCurrentRow(idAttribute, currentId) {
  for (const row of queryAll(`.row[${idAttribute}]`)) {
    const isCurrent = row.getAttribute(idAttribute) === String(currentId);
    if (isCurrent && !row.ariaCurrent) scrollToRow(row);
    row.ariaCurrent = isCurrent ? "true" : null;
  }
}

function scrollToRow(row) {
  row?.scrollIntoView({ block: "nearest" });
}
