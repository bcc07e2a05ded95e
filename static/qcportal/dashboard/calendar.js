// Selection of stations and days in the approval calendar (screens/calendar.py). Each button has
// `data-stations` (an id, or "all") and `data-days` ("first..last"). The URL parameters `sign` and
// `days` hold the selection.
import { queryAll, queryOne } from "./dom.js";
import { navigate } from "./navigation.js";
import { readUrlState } from "./url_state.js";

const ARROW_KEY_STEPS = {
  arrowleft: { rows: 0, columns: -1 },
  arrowright: { rows: 0, columns: 1 },
  arrowup: { rows: -1, columns: 0 },
  arrowdown: { rows: 1, columns: 0 },
};

// The datasets of the buttons at the selection's fixed corner and at its moving corner.
let anchor, cursor;
// Incremented on other screens and after a confirmed command, which makes the summary stale.
let summaryGeneration = 0;

const splitDayRange = (text) => text?.split("..") ?? [];
const listButtons = () => queryAll(".approval .calendar-row [data-days]");
const findButton = (corner) => listButtons().find(({ dataset }) => dataset.stations === corner?.stations && dataset.days === corner.days);

/** Return a key for the current selection. A summary that was rendered for another is stale. */
export function getSelectionKey() {
  const { sign, days, search, variable } = readUrlState();
  return [summaryGeneration, sign, days, search, variable].join("|");
}

export function invalidateApprovalSummary() {
  summaryGeneration++;
}

/** Select the button's stations and days. Shift extends the selection; Ctrl toggles one station. */
export function selectCalendarButton(button, { shiftKey, ctrlKey, metaKey }) {
  cursor = { ...button.dataset };
  const selectedStations = readUrlState().sign;
  if ((ctrlKey || metaKey) && selectedStations && ![selectedStations, cursor.stations].includes("all")) {
    const stationIds = new Set(selectedStations.split(","));
    if (!stationIds.delete(cursor.stations)) stationIds.add(cursor.stations);
    return navigate({ sign: [...stationIds].join() || null }, { replace: true });
  }
  if (!shiftKey || !findButton(anchor)) anchor = cursor;
  const stationsByRow = [...new Set(listButtons().map(({ dataset }) => dataset.stations))];
  const [topRow, bottomRow] = [anchor, cursor].map(({ stations }) => stationsByRow.indexOf(stations)).sort((a, b) => a - b);
  const stations = stationsByRow[topRow] === "all" ? "all" : stationsByRow.slice(topRow, bottomRow + 1).join();
  const days = [...splitDayRange(anchor.days), ...splitDayRange(cursor.days)].sort();
  navigate({ sign: stations, days: `${days[0]}..${days.at(-1)}` }, { replace: true });
  button.scrollIntoView({ block: "nearest" });
}

/** Move the selection on an arrow key; return whether the event was consumed. */
export function handleCalendarKey(event) {
  const step = ARROW_KEY_STEPS[event.key.toLowerCase()];
  if (!step || document.body.dataset.screen !== "approval") return false;
  event.preventDefault();
  const current = findButton(cursor) ?? queryOne(".approval .cell[aria-pressed=true]");
  const next = current ? findAdjacentElement(current, step) : queryOne(".approval .calendar-row .cell:not(.empty)");
  if (next?.dataset.days) selectCalendarButton(next, { shiftKey: event.shiftKey });
  return true;
}

/** Mark the selected buttons as pressed, and the approval summary as busy if it is stale. */
export function highlightCalendarSelection() {
  const { screen, sign: stations, days } = readUrlState();
  if (screen !== "approval") invalidateApprovalSummary();
  queryOne("#approval-summary").ariaBusy = queryOne("#approval-summary > div")?.dataset.selectionKey !== getSelectionKey();
  const isSingleStation = /^\d+$/.test(stations);
  for (const link of queryAll("[data-action=open-station-calendar]")) link.hidden = !isSingleStation;
  const stationIds = stations?.split(",") ?? [];
  const [firstDay, lastDay] = splitDayRange(days);
  for (const button of listButtons()) {
    const [start, end] = splitDayRange(button.dataset.days);
    // A cell only has to overlap the selected days; a header must lie within them.
    const matchesDays = button.matches(".cell") ? start <= lastDay && end >= firstDay : start >= firstDay && end <= lastDay;
    button.ariaPressed = matchesDays && (stations === "all" || stationIds.includes(button.dataset.stations));
  }
}

/** Open the calendar of days of the selected station. */
export function openStationCalendar() {
  navigate({ calendar: readUrlState().sign, year: queryOne(".year-picker strong").textContent });
}

function findAdjacentElement(button, step) {
  const rows = queryAll(".approval .calendar-row");
  const row = rows[rows.indexOf(button.parentNode) + step.rows];
  const columnIndex = [...button.parentNode.children].indexOf(button) + step.columns;
  return row?.children[Math.min(columnIndex, row.children.length - 1)];
}
