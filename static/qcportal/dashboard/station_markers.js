// Draws stations on the map: as DOM markers with names, or as dots on a canvas. A station is
// { id, name, latLng, faultLevel, faultCount, gapCount }.
import { getLevelColour, getLevelTextColour, MISSING_LEVEL, MUTED_COLOUR } from "./colours.js";
import { createElement, queryAll } from "./dom.js";
import { createIcon } from "./map_styles.js";
import { openSelection } from "./navigation.js";

const LABEL_SIDES = ["right", "left", "above", "below"]; // in order of preference
const COLLISION_CELL_PX = 12;
const MAX_STATIONS_WITH_LARGE_DOTS = 600;
const BADGE_RADIUS_PX = 7.5;
const MAX_LABEL_CHARACTERS = 18;
const LABEL_HEIGHT_PX = 11;
const LABEL_OFFSET_PX = 15;

const getDisplayLevel = ({ faultLevel, faultCount, gapCount }) => faultLevel || (faultCount || gapCount ? MISSING_LEVEL : 0);

export function buildStationTooltip({ name, faultCount, gapCount }) {
  const counts = Object.entries({ fault: faultCount, gap: gapCount }).filter(([, count]) => count);
  const summary = counts.map(([noun, count]) => `${count} ${noun}${count === 1 ? "" : "s"}`).join(", ");
  return createElement("div", "", createElement("strong", "", name), createElement("div", "", summary || "nothing open"));
}

export function createStationMarker(station) {
  const level = getDisplayLevel(station);
  const badge = createElement("span", `badge level-${level}${station.gapCount ? " has-gaps" : ""}`, level || "");
  const shortName = station.name.replace(/ \([^()]*\)$/, ""); // without a river's name in brackets
  const content = createElement("div", "", badge, createElement("span", "name", shortName));
  content.dataset.station = station.id;
  const zIndexOffset = 1000 * (station.faultLevel + (station.gapCount ? 0.5 : 0)); // the worst on top
  return L.marker(station.latLng, { icon: createIcon(content, "station-marker"), zIndexOffset, riseOnHover: true, riseOffset: 9000, keyboard: false })
    .bindTooltip(() => buildStationTooltip(station), { direction: "top", offset: [0, -10] })
    .on("click", () => openSelection({ station: station.id }));
}

/** Put each DOM marker's name on its first free side, or hide it. Worse stations choose first. */
export function layOutMarkerLabels(map) {
  const labels = queryAll(".station-marker .name");
  if (!labels.length) return;
  const mapBox = map.getContainer().getBoundingClientRect();
  const occupiedBoxes = queryAll(".station-marker .badge, .leaflet-control, .map-tools").map((element) => element.getBoundingClientRect());
  function tryLabelSide(label, side) {
    label.dataset.side = side;
    const box = label.getBoundingClientRect();
    const isFree = box.left > mapBox.left && box.right < mapBox.right && !occupiedBoxes.some((other) => boxesOverlap(box, other));
    if (isFree) occupiedBoxes.push(box);
    return isFree;
  }
  for (const label of labels) {
    if (!LABEL_SIDES.some((side) => tryLabelSide(label, side))) label.dataset.side = "none";
  }
}

/**
 * Draw `stations`, sorted worst first, on a canvas. Where they would overlap, the worst get a
 * numbered badge and the others a dot. With `isDimmed`, all are small hollow dots.
 */
export function drawStationDots(context, stations, { isDimmed }) {
  const badgedStations = new Set(isDimmed ? [] : selectBadgedStations(stations));
  const dotRadius = isDimmed || stations.length > MAX_STATIONS_WITH_LARGE_DOTS ? 2 : 3.5;
  Object.assign(context, { font: "700 10px sans-serif", textAlign: "center", textBaseline: "middle" });
  const drawingOrder = [...stations.filter((station) => !badgedStations.has(station)).reverse(), ...badgedStations];
  for (const station of drawingOrder) {
    const level = isDimmed ? MISSING_LEVEL : getDisplayLevel(station);
    const hasBadge = badgedStations.has(station);
    context.beginPath();
    context.arc(station.x, station.y, hasBadge ? BADGE_RADIUS_PX : dotRadius, 0, 2 * Math.PI);
    context.fillStyle = getLevelColour(level);
    context.strokeStyle = station.gapCount || isDimmed ? MUTED_COLOUR : "#fff";
    context.lineWidth = hasBadge ? 1.3 : 0.6;
    context.fill();
    context.stroke();
    if (!hasBadge) continue;
    context.fillStyle = getLevelTextColour(level);
    context.fillText(level, station.x, station.y + 0.5);
  }
}

/** Draw the names of the stations at `latLngs`, in that order, skipping any that would overlap. */
export function drawStationLabels(context, stations, latLngs) {
  Object.assign(context, { font: "10px sans-serif", fillStyle: "#3c4a59", strokeStyle: "#fff", lineWidth: 3 });
  const labels = [];
  for (const latLng of latLngs) {
    const station = stations.find((candidate) => L.latLng(latLng).equals(candidate.latLng));
    if (!station?.name) continue;
    const { x, y } = station;
    const text = station.name.replace(/ \(.*/, "").slice(0, MAX_LABEL_CHARACTERS);
    const halfWidth = context.measureText(text).width / 2;
    if (labels.some((other) => Math.abs(other.x - x) < other.halfWidth + halfWidth && Math.abs(other.y - y) < LABEL_HEIGHT_PX)) continue;
    labels.push({ x, y, halfWidth });
    context.strokeText(text, x, y + LABEL_OFFSET_PX);
    context.fillText(text, x, y + LABEL_OFFSET_PX);
  }
}

/** Greedily select the stations with open episodes that share no 3 x 3 block of grid cells. */
function selectBadgedStations(stations) {
  const occupiedCells = new Set();
  const getCellKey = ({ x, y }, dx = 0, dy = 0) => `${Math.floor(x / COLLISION_CELL_PX) + dx} ${Math.floor(y / COLLISION_CELL_PX) + dy}`;
  return stations.filter((station) => {
    if (!getDisplayLevel(station) || occupiedCells.has(getCellKey(station))) return false;
    for (const dx of [-1, 0, 1]) for (const dy of [-1, 0, 1]) occupiedCells.add(getCellKey(station, dx, dy));
    return true;
  });
}

function boxesOverlap(a, b) {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}
