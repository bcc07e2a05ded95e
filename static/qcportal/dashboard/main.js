// The dashboard's entry point. It defines the one global, `dashboard`, and then starts Dash.
//
// The modules import each other cyclically, so none may call another while it is being evaluated.
// `L`, `DashRenderer` and `dash_clientside` are globals of Dash's classic scripts, which run first.
import { handleChartState } from "./chart.js";
import { handleChartRelayout, initChartPointer } from "./chart_pointer.js";
import { initControls } from "./controls.js";
import { initDialogs, showBulkAcceptPreview } from "./dialogs.js";
import { closeEditor, initEditor } from "./editor.js";
import { initKeyboard } from "./keyboard.js";
import { handleLinks, installMapHook, showStations } from "./map.js";
import { createSelectionMarker, getBasemapStyle, getLinkStyle } from "./map_styles.js";
import { monitorRequests } from "./notifications.js";
import { observePanels } from "./page_sync.js";
import { scheduleRefresh } from "./panels.js";
import { handlePollingState, startPolling } from "./polling.js";
import { chartState, isBusy } from "./state.js";
import { initTimeSlider, showTimeSlice } from "./time_slices.js";

/** Attach the event handlers and request the panels. Dash calls this once its layout is rendered. */
function initPage() {
  initControls();
  initKeyboard();
  initEditor();
  initDialogs();
  initChartPointer();
  initTimeSlider();
  observePanels();
  window.addEventListener("popstate", () => {
    closeEditor();
    scheduleRefresh();
  });
  scheduleRefresh();
  startPolling();
}

window.dashboard = {
  // Called by Dash: see `register_client_callback` in callbacks.py.
  initPage,
  handleChartState,
  handleChartRelayout,
  handleLinks,
  handlePollingState,
  showBulkAcceptPreview,
  showStations,
  showTimeSlice,
  // Called by dash-leaflet: see `build_function_reference` in map/panel.py.
  createSelectionMarker,
  getBasemapStyle,
  getLinkStyle,
  // Read by the browser tests and the benchmarks.
  isBusy,
  getChartState: () => chartState,
};

monitorRequests();
installMapHook();
// Started here, not by Dash's inline script, which would run before this deferred module.
new DashRenderer();
