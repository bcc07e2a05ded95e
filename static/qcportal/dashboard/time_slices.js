// Shows the map at one time, as map/time_slices.py sends it: the time slider, and either a rainfall
// raster or current arrows.
import { positionChartOverlays } from "./chart_pointer.js";
import { TRANSPARENT } from "./colours.js";
import { showCurrentArrows } from "./current_arrows.js";
import { createElement, queryOne } from "./dom.js";
import { mapReady } from "./map.js";
import { navigate } from "./navigation.js";
import { toIsoString } from "./url_state.js";

const RASTER_OPTIONS = { opacity: 0.75, pane: "tilePane", zIndex: 9, className: "rain-field" };

let timeSlice = {};
let sliderForm, sliderInput, rasterOverlay;

/** Return the time that the map shows, in epoch milliseconds; undefined if it shows none. */
export function getTimeSliceTime() {
  return timeSlice.slider?.times_ms[timeSlice.slider.index];
}

export function initTimeSlider() {
  sliderForm = queryOne("#time-slider");
  sliderInput = sliderForm.querySelector("input");
  queryOne("#time-slider-slot").append(sliderForm);
  sliderInput.addEventListener("input", navigateToSliderTime);
}

export function stepTimeSlider(stepCount) {
  sliderInput.stepUp(stepCount);
  navigateToSliderTime();
}

export async function showTimeSlice(data) {
  const map = await mapReady;
  timeSlice = data;
  const { slider, label = "", legend = [], raster, arrows } = data;
  sliderForm.hidden = !slider;
  document.body.dataset.hasArrows = Boolean(arrows);
  sliderForm.querySelector(".legend").replaceChildren(...legend.map(createLegendItem));
  sliderForm.querySelector("output").textContent = label;
  if (slider) {
    sliderInput.max = slider.times_ms.length - 1;
    const isDragging = sliderInput.matches(":active");
    if (!isDragging) sliderInput.value = slider.index;
  }
  rasterOverlay?.remove();
  rasterOverlay = raster && L.imageOverlay(renderRasterToDataUrl(raster), raster.bounds, RASTER_OPTIONS).addTo(map);
  showCurrentArrows(map, arrows);
  positionChartOverlays();
}

function navigateToSliderTime() {
  navigate({ at: toIsoString(timeSlice.slider.times_ms[sliderInput.value]) }, { replace: true });
}

/** Draw a pixel per cell. Class 0 is transparent, and class n has `colours[n - 1]`. */
function renderRasterToDataUrl({ classes, colours }) {
  const canvas = Object.assign(document.createElement("canvas"), { width: classes[0].length, height: classes.length });
  const context = canvas.getContext("2d");
  classes.forEach((row, y) => row.forEach((classNumber, x) => {
    context.fillStyle = colours[classNumber - 1] ?? TRANSPARENT;
    context.fillRect(x, y, 1, 1);
  }));
  return canvas.toDataURL();
}

function createLegendItem({ text, colour }) {
  const item = createElement("span", "", text);
  if (colour) item.style.borderTop = `5px solid ${colour}`;
  return item;
}
