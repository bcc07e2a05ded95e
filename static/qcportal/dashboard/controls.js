// Delegated handlers for buttons, selects and the search field. A button's `data-*` attributes,
// set in components.py or in a template, say what it does.
import { openStationCalendar, selectCalendarButton } from "./calendar.js";
import { sendCommand } from "./commands.js";
import { runDecisionAction } from "./decisions.js";
import {
  openApprovalDaysDialog,
  openAsOfDialog,
  openBulkAcceptDialog,
  openConfirmDialog,
  openHelpDialog,
  openPeriodFilterDialog,
  openVisitDialog,
} from "./dialogs.js";
import { queryOne, TYPING_DEBOUNCE_MS } from "./dom.js";
import { openDownloadDialog } from "./download.js";
import { followEditorLink } from "./editor.js";
import { toggleLasso } from "./lasso.js";
import { highlightStation, panToStation } from "./map.js";
import { applyFilters, navigate, zoomToRange } from "./navigation.js";
import { chartState, isBusy, isMapWide, setBusyFlags } from "./state.js";
import { stepTimeSlider } from "./time_slices.js";
import { readUrlState } from "./url_state.js";

// Handlers by `data-action`; each receives the button's dataset. Other actions are decisions.
const ACTION_HANDLERS = {
  "zoom-to-series": () => chartState.series && zoomToRange(...chartState.series.extent),
  "toggle-map-width": () => navigate({ wide: isMapWide() ? 0 : 1 }),
  "toggle-time-zone": () => navigate({ local: readUrlState().local ? 0 : 1 }),
  "toggle-lasso": toggleLasso,
  "show-help": openHelpDialog,
  "bulk-accept": openBulkAcceptDialog,
  "add-visit": openVisitDialog,
  "select-as-of": openAsOfDialog,
  "select-approval-days": openApprovalDaysDialog,
  "open-station-calendar": openStationCalendar,
  "previous-time-slice": () => stepTimeSlider(-1),
  "next-time-slice": () => stepTimeSlider(1),
  download: ({ seriesQuery }) => openDownloadDialog(seriesQuery && JSON.parse(seriesQuery)),
};

export function initControls() {
  let isUsingPointer = false;
  document.addEventListener("pointerdown", () => (isUsingPointer = true), true);
  document.addEventListener("keydown", () => (isUsingPointer = false));
  document.addEventListener("click", (event) => {
    const button = event.target.closest("button");
    if (!button) return;
    activateButton(button, event);
    const isPointerClick = event.detail > 0;
    if (isPointerClick && !button.form) button.blur(); // or Enter would activate it again
  });
  document.addEventListener("change", ({ target }) => {
    if (!target.matches("select")) return;
    if (isUsingPointer) target.blur(); // a focused select would swallow the keyboard shortcuts
    handleSelectChange(target);
  });
  document.addEventListener("pointerover", ({ target }) => {
    highlightStation(Number(target.closest("[data-map-station]")?.dataset.mapStation));
  });
  initSearchField();
}

/** Do what the button's data attributes say. `event` supplies the modifier keys. */
export function activateButton(button, event) {
  if (button.disabled || button.closest("#approval-summary[aria-busy=true]")) return;
  const { navigate: urlChanges, mapStation, action, command, editorLink, confirm, days } = button.dataset;
  if (urlChanges) navigate(JSON.parse(urlChanges));
  if (mapStation) panToStation(Number(mapStation));
  if (action in ACTION_HANDLERS) ACTION_HANDLERS[action](button.dataset);
  else if (action) runDecisionAction(action, { singleEpisode: event.shiftKey });
  if (command && !isBusy()) sendCommand(JSON.parse(command));
  if (editorLink) followEditorLink(JSON.parse(editorLink));
  if (confirm) openConfirmDialog(JSON.parse(confirm));
  if (days) selectCalendarButton(button, event);
}

function handleSelectChange(select) {
  const { name, value } = select;
  if (name === "network") return select.form.submit();
  if (!select.dataset.urlParameter) return;
  if (name === "series") navigate({ ...JSON.parse(select.dataset.urlChanges), series: value });
  else if (name === "season") navigate({ season: value || null });
  else if (name === "period" && value === "custom") openPeriodFilterDialog();
  else applyFilters({ [name]: value || null });
}

function initSearchField() {
  let debounceTimer;
  queryOne("#search").addEventListener("input", ({ target: { value } }) => {
    clearTimeout(debounceTimer);
    setBusyFlags({ isTyping: true });
    debounceTimer = setTimeout(() => {
      // Refining a search adds no history entry.
      applyFilters({ search: value || null }, { replace: Boolean(readUrlState().search) });
      setBusyFlags({ isTyping: false });
    }, TYPING_DEBOUNCE_MS);
  });
}
