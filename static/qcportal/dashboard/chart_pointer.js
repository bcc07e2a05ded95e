// Zooming, dragging and clicking on the chart and on the range slider below it. A range is a
// [start, end] pair of epoch milliseconds.
import { config } from "./config.js";
import { queryOne } from "./dom.js";
import { getEditForm, openEditor } from "./editor.js";
import { navigate, openSelection, zoomToRange } from "./navigation.js";
import { invalidatePanel } from "./panels.js";
import { chartState, isBusy } from "./state.js";
import { getTimeSliceTime } from "./time_slices.js";
import { toIsoString } from "./url_state.js";

const MAX_CLICK_DISTANCE_PX = 4; // a pointer that moves further is dragging
const MIN_WINDOW_STEPS = 4;
const ROUNDING_UNITS_MS = [86_400_000, 3_600_000, 60_000, 1000];
const STEP_TOLERANCE = 1.02; // a series' mean step may be slightly below its nominal interval
const EPISODE_HIT_MARGINS_PER_WINDOW = 100;
const DEPTH_SECTION_SUBPLOT = "xy3";

let isWheelZoom = false;

const parseRange = (isoTimes) => isoTimes.map((time) => Date.parse(time));
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export function initChartPointer() {
  document.addEventListener("pointerdown", handlePointerDown, true);
  document.addEventListener("wheel", () => (isWheelZoom = true), { capture: true, passive: true });
}

/** Copy a zoom from Plotly's `relayoutData` to the URL. */
export function handleChartRelayout(relayoutData) {
  if (Object.keys(relayoutData).some((name) => name.endsWith(".autorange"))) {
    navigate(config.reset_zoom);
    return invalidatePanel("chart");
  }
  const getAxisRange = (axis) => [relayoutData[`${axis}.range[0]`], relayoutData[`${axis}.range[1]`]];
  const [start, end] = getAxisRange("xaxis");
  const [low, high] = getAxisRange("yaxis");
  if (start === undefined && low === undefined) return;
  const timeRange = start === undefined ? {} : { start: convertAxisTimeToUtc(start), end: convertAxisTimeToUtc(end) };
  // The wheel zooms only the time axis; the value axis is then refitted, so spikes stay visible.
  const valueRange = isWheelZoom || low === undefined ? { low: null, high: null } : { low, high };
  navigate({ ...timeRange, ...valueRange }, { replace: true });
}

/** Move the chart's window by `panFraction` of its width, and multiply its width by `widthFactor`. */
export function panAndZoomChart({ panFraction = 0, widthFactor = 1 }) {
  const { series } = chartState;
  if (isBusy() || !series) return;
  const [start, end] = parseRange(series.window);
  const [extentStart, extentEnd] = parseRange(series.extent);
  const halfWidth = clamp((end - start) * widthFactor, MIN_WINDOW_STEPS * series.step_ms, extentEnd - extentStart) / 2;
  const centre = clamp((start + end) / 2 + panFraction * (end - start), extentStart + halfWidth, extentEnd - halfWidth);
  zoomToRange(centre - halfWidth, centre + halfWidth, { replace: true });
}

/** Position the range slider's brush, the edited range and the cursor at the map's time. */
export function positionChartOverlays() {
  const { series, edit_preview: preview } = chartState;
  const windowRange = series && parseRange(series.window);
  const editRange = preview?.range && parseRange([preview.range[0], preview.range[1] ?? series.window[1]]);
  const mapTime = getTimeSliceTime();
  positionOverlay(queryOne("#range-slider-brush"), series && parseRange(series.extent), windowRange);
  positionOverlay(queryOne("#edit-range"), windowRange, editRange);
  positionOverlay(queryOne("#time-cursor"), windowRange, mapTime && [mapTime, mapTime]);
}

function convertAxisTimeToUtc(text) {
  const isoText = text.includes(" ") ? `${text.replace(" ", "T")}Z` : text;
  return toIsoString(Date.parse(isoText) - chartState.series.utc_offset_ms);
}

/** Stretch `overlay` over `range` within a parent that spans `trackRange`; hide it without either. */
function positionOverlay(overlay, trackRange, range) {
  overlay.hidden = !trackRange || !range;
  if (overlay.hidden) return;
  const trackLength = trackRange[1] - trackRange[0];
  overlay.style.left = `${(100 * (range[0] - trackRange[0])) / trackLength}%`;
  overlay.style.width = `${(100 * (range[1] - range[0])) / trackLength}%`;
}

function getPointerTime(event, track, [start, end]) {
  const box = track.getBoundingClientRect();
  return start + clamp((event.clientX - box.left) / box.width, 0, 1) * (end - start);
}

/** Show the dragged range with `overlay`, and call `onEnd(range, isClick)` on release. */
function trackDrag(downEvent, { track, trackRange, overlay, onEnd }) {
  const getRange = (event) => [getPointerTime(downEvent, track, trackRange), getPointerTime(event, track, trackRange)].sort((a, b) => a - b);
  const handleMove = (event) => positionOverlay(overlay, trackRange, getRange(event));
  downEvent.preventDefault(); // suppresses the mouse events, so Plotly does not zoom
  window.addEventListener("pointermove", handleMove);
  window.addEventListener("pointerup", (upEvent) => {
    window.removeEventListener("pointermove", handleMove);
    onEnd(getRange(upEvent), Math.abs(upEvent.clientX - downEvent.clientX) < MAX_CLICK_DISTANCE_PX);
  }, { once: true });
}

/** Round a range inwards to whole time units; if it contains none, to the nearest single time. */
function roundRange([start, end]) {
  const unit = ROUNDING_UNITS_MS.find((size) => size <= STEP_TOLERANCE * chartState.series.step_ms) ?? 1;
  const first = Math.ceil(start / unit) * unit;
  const last = Math.floor(end / unit) * unit;
  const nearest = Math.round(start / unit) * unit;
  return first <= last ? [first, last] : [nearest, nearest];
}

function handlePointerDown(downEvent) {
  const { series } = chartState;
  isWheelZoom = false;
  if (downEvent.button !== 0 || !series) return;
  if (downEvent.target.closest("#range-slider-track")) return dragRangeSlider(downEvent);
  if (!downEvent.target.closest("#chart .nsewdrag")) return; // Plotly's class for a plot area
  if (series.is_editable && (downEvent.shiftKey || getEditForm())) return dragEditRange(downEvent);
  window.addEventListener("pointerup", (upEvent) => {
    const distance = Math.hypot(upEvent.clientX - downEvent.clientX, upEvent.clientY - downEvent.clientY);
    if (distance < MAX_CLICK_DISTANCE_PX) handleChartClick(downEvent);
  }, { once: true });
}

/** Zoom to the dragged range, or centre the current window on a click. */
function dragRangeSlider(downEvent) {
  const [windowStart, windowEnd] = parseRange(chartState.series.window);
  const halfWidth = (windowEnd - windowStart) / 2;
  trackDrag(downEvent, {
    track: queryOne("#range-slider-track"),
    trackRange: parseRange(chartState.series.extent),
    overlay: queryOne("#range-slider-brush"),
    onEnd: ([start, end], isClick) => (isClick ? zoomToRange(start - halfWidth, start + halfWidth) : zoomToRange(start, end)),
  });
}

function dragEditRange(downEvent) {
  trackDrag(downEvent, {
    track: queryOne("#chart-overlay"),
    trackRange: parseRange(chartState.series.window),
    overlay: queryOne("#edit-range"),
    onEnd: (range) => openEditor(roundRange(range)),
  });
}

/** Select the depth under the pointer, or else the episode and the map time. */
function handleChartClick(event) {
  const { series, episode } = chartState;
  if (series.depths_by_channel && event.target.dataset.subplot === DEPTH_SECTION_SUBPLOT) {
    return navigate({ channel: findNearestDepthChannel(event) });
  }
  const windowRange = parseRange(series.window);
  const time = getPointerTime(event, queryOne("#chart-overlay"), windowRange);
  const margin = (windowRange[1] - windowRange[0]) / EPISODE_HIT_MARGINS_PER_WINDOW;
  const clicked = series.episodes.find(({ start, end }) => Date.parse(start) - margin <= time && time <= Date.parse(end) + margin);
  const mapTime = getTimeSliceTime() ? toIsoString(time) : null;
  if (clicked && clicked.id !== episode?.id) {
    const [start, end] = series.window;
    openSelection({ episode: clicked.id, start, end, at: mapTime, channel: series.channel });
  } else if (mapTime) {
    navigate({ at: mapTime }, { replace: true });
  }
}

function findNearestDepthChannel(event) {
  const box = event.target.getBoundingClientRect();
  const [bottom, top] = queryOne("#chart .js-plotly-plot").layout.yaxis3.range;
  const pointerDepth = top + ((event.clientY - box.top) / box.height) * (bottom - top);
  const depths = chartState.series.depths_by_channel;
  const getDistance = (channel) => Math.abs(depths[channel] - pointerDepth);
  return Object.keys(depths).sort((a, b) => getDistance(a) - getDistance(b))[0];
}
