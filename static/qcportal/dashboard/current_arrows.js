// Draws a radar grid's current vectors at one time as arrows on the map. A cell has the fields of
// `_build_arrow_columns` (map/time_slices.py); velocities are in m/s, and null where missing.
import { CanvasLayer } from "./canvas_layer.js";
import { ACCENT_COLOUR, getLevelColour, getLevelTextColour, MISSING_LEVEL, PREVIEW_COLOUR, TRANSPARENT } from "./colours.js";
import { createElement, queryOne } from "./dom.js";
import { getEditForm } from "./editor.js";
import { fitMapTo } from "./map.js";
import { navigate } from "./navigation.js";
import { chartState } from "./state.js";

const VALID_ARROW_COLOUR = "#46586b";
const EPISODE_CELL_COLOUR = "#f7a84440";
const LEGEND_SPEEDS = [0.05, 0.1, 0.2, 0.5, 1, 2, 5]; // m/s
const MAX_LEGEND_ARROW_PX = 45;
const TYPICAL_SPEED_QUANTILE = 0.8;
const DEFAULT_TYPICAL_SPEED = 0.3; // m/s
const TYPICAL_ARROW_SPACINGS = 1.2; // length of an arrow at the typical speed, in cell spacings
const MAX_ARROW_SPACINGS = 4;
const SPACING_SAMPLE_COUNT = 15;
const MIN_SPACING_PX = 4;
const MAX_SPACING_PX = 40;
const MIN_BADGE_RADIUS_PX = 5;

let layer;
let fittedGrid; // the station that the map was fitted to, and its typical speed
let selectionJson = ""; // the selected cells at the last redraw

const getSpeed = ({ east, north }) => Math.hypot(east, north);
const getFaultLevel = ({ level }) => (level === MISSING_LEVEL ? 0 : level);

/** Return the cells in the viewport, with their `x` and `y` in pixels. */
export const getVisibleCells = () => layer?.visibleItems ?? [];

/** Show the arrows of `columns` (an array per field) on `map`; remove them if it is undefined. */
export function showCurrentArrows(map, columns) {
  layer ??= new CanvasLayer().addTo(map);
  const cells = (columns?.id ?? []).map((_, index) => {
    const cell = Object.fromEntries(Object.entries(columns).map(([name, column]) => [name, column[index]]));
    return { ...cell, latLng: [cell.latitude, cell.longitude] };
  });
  const stationId = chartState.series?.station_id;
  if (!columns) {
    fittedGrid = undefined;
  } else if (cells.length && (!fittedGrid || fittedGrid.stationId !== stationId)) {
    // The scale is fixed per grid, so that arrows are comparable between times.
    fittedGrid = { stationId, typicalSpeed: computeTypicalSpeed(cells) };
    layer.setItems([]);
    fitMapTo(cells.map(({ latLng }) => latLng));
  }
  layer.setItems(cells, { draw: drawCells, buildTooltip, onClick: ({ id }) => navigate({ channel: id }) });
}

/** Redraw the arrows if the chart's cell, the episode's cells or the edited cells have changed. */
export function redrawSelectedCells() {
  const currentJson = JSON.stringify([chartState.series?.channel, chartState.episode?.channels, getEditForm()?.channels]);
  if (currentJson === selectionJson) return;
  selectionJson = currentJson;
  layer?.redraw();
}

function computeTypicalSpeed(cells) {
  const speeds = cells.filter((cell) => !cell.level).map(getSpeed).sort((a, b) => a - b);
  return speeds[Math.floor(TYPICAL_SPEED_QUANTILE * speeds.length)] || DEFAULT_TYPICAL_SPEED;
}

/** Return the median distance in pixels from a sample of the cells to their nearest neighbours. */
function computeCellSpacing(cells) {
  const stride = Math.ceil(cells.length / SPACING_SAMPLE_COUNT);
  const getNearestDistance = (cell) => Math.min(...cells.map((other) => Math.hypot(cell.x - other.x, cell.y - other.y) || Infinity));
  const distances = cells.filter((_, index) => index % stride === 0).map(getNearestDistance).sort((a, b) => a - b);
  return Math.min(Math.max(distances[Math.floor(distances.length / 2)], MIN_SPACING_PX), MAX_SPACING_PX);
}

function drawCells(context, cells) {
  const spacing = computeCellSpacing(layer.items);
  const scale = { pixelsPerSpeed: (TYPICAL_ARROW_SPACINGS * spacing) / fittedGrid.typicalSpeed, maxLength: MAX_ARROW_SPACINGS * spacing };
  const radius = Math.min(spacing / 2, 7.5);
  const editForm = getEditForm();
  const selectedIds = new Set(editForm?.channels ?? chartState.episode?.channels);
  const selectionColour = editForm ? `${PREVIEW_COLOUR}40` : EPISODE_CELL_COLOUR;
  for (const cell of cells) if (selectedIds.has(cell.id)) drawCircle(context, cell, 0.6 * spacing, selectionColour, TRANSPARENT);
  Object.assign(context, { font: "700 9px sans-serif", textAlign: "center", textBaseline: "middle" });
  for (const cell of cells.toSorted((a, b) => getFaultLevel(a) - getFaultLevel(b))) drawCell(context, cell, scale, radius);
  const chartCell = cells.find(({ id }) => id === chartState.series?.channel);
  if (chartCell) drawCircle(context, chartCell, radius + 3, TRANSPARENT, ACCENT_COLOUR);
  updateLegend(scale.pixelsPerSpeed);
}

/** Draw a cell's suggested vector, its published vector, and a badge with its fault level. */
function drawCell(context, cell, scale, radius) {
  const faultLevel = getFaultLevel(cell);
  if (cell.level && cell.suggested_east !== null) {
    drawArrow(context, cell, { east: cell.suggested_east, north: cell.suggested_north }, scale, `${ACCENT_COLOUR}70`, 1.2);
  }
  if (cell.east === null) drawCircle(context, cell, Math.min(radius, 2), "#fff", "#8896a4");
  else if (faultLevel) drawArrow(context, cell, cell, scale, getLevelColour(faultLevel), 2.4);
  else drawArrow(context, cell, cell, scale, cell.corrected ? ACCENT_COLOUR : VALID_ARROW_COLOUR, 1.1);
  if (!faultLevel || radius < MIN_BADGE_RADIUS_PX) return;
  drawCircle(context, cell, Math.min(radius, 6), getLevelColour(faultLevel), "#fff");
  context.fillStyle = getLevelTextColour(faultLevel);
  context.fillText(faultLevel, cell.x, cell.y + 0.5);
}

function drawArrow(context, { x, y }, velocity, scale, colour, lineWidth) {
  const length = Math.min(getSpeed(velocity) * scale.pixelsPerSpeed, scale.maxLength);
  const headLength = Math.min(0.45 * length + 1, 3 + 1.5 * lineWidth);
  const headHalfWidth = headLength / 2.2;
  context.save();
  context.translate(x, y);
  context.rotate(Math.atan2(-velocity.north, velocity.east));
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth });
  context.beginPath();
  context.moveTo(0, 0);
  context.lineTo(Math.max(length - headLength / 2, 0), 0);
  context.stroke();
  context.beginPath();
  context.moveTo(length + 1, 0);
  context.lineTo(length - headLength, headHalfWidth);
  context.lineTo(length - headLength, -headHalfWidth);
  context.fill();
  context.restore();
}

function drawCircle(context, { x, y }, radius, fillStyle, strokeStyle) {
  Object.assign(context, { fillStyle, strokeStyle, lineWidth: 1.2 });
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
}

function updateLegend(pixelsPerSpeed) {
  const speed = LEGEND_SPEEDS.findLast((candidate) => candidate * pixelsPerSpeed <= MAX_LEGEND_ARROW_PX) ?? LEGEND_SPEEDS[0];
  const scaleBar = createElement("i", "scale-bar");
  scaleBar.style.width = `${speed * pixelsPerSpeed}px`;
  queryOne("#time-slider .legend").replaceChildren(scaleBar, ` ${speed} m/s`);
}

function buildTooltip(cell) {
  const bearing = Math.round((Math.atan2(cell.east, cell.north) * 180) / Math.PI + 360) % 360;
  const velocityText = cell.east === null ? "No vector" : `${getSpeed(cell).toFixed(2)} m/s towards ${bearing}°`;
  const levelText = cell.level ? `Level ${cell.level}` : "Not flagged";
  return createElement("div", "", createElement("strong", "", velocityText), createElement("div", "", levelText));
}
