// The Leaflet map that dash-leaflet creates: its viewport and its station layers.
import { CanvasLayer } from "./canvas_layer.js";
import { createRingMarker } from "./map_styles.js";
import { openSelection } from "./navigation.js";
import { syncPage } from "./page_sync.js";
import { buildStationTooltip, createStationMarker, drawStationDots, drawStationLabels, layOutMarkerLabels } from "./station_markers.js";

const MAX_DOM_MARKERS = 60; // more stations are drawn on a canvas, without names
const FIT_OPTIONS = { paddingTopLeft: [40, 48], paddingBottomRight: [40, 30], maxZoom: 11, animate: false };

const mapResolvers = Promise.withResolvers();
/** Resolves to the Leaflet map once it exists. */
export const mapReady = mapResolvers.promise;

let map, markerLayer, canvasLayer, hoverMarker;
let stations = [];
let stationRowsJson; // of the last update, to skip an identical one
// `latLngs` are refitted on each resize until the user moves the map. Undefined before the first fit.
let autoFit;
let linkLatLngs = []; // both ends of the links of the chart's series, the highest weight first
let neighbourView; // while the map is fitted to `linkLatLngs`: their key, and the view to restore
let areStationsDimmed = false;

/** Register a Leaflet hook that captures the map; dash-leaflet does not expose the instance. */
export function installMapHook() {
  L.Map.addInitHook(function () {
    setTimeout(() => initMap(this));
  });
}

export function fitMapTo(latLngs) {
  autoFit = { latLngs };
  map.invalidateSize({ animate: false });
  map.fitBounds(latLngs, FIT_OPTIONS);
}

/** Show the stations. `rows` are StationMarker tuples (map/stations.py), the worst first. */
export async function showStations(rows) {
  await mapReady;
  const rowsJson = JSON.stringify(rows);
  if (rowsJson === stationRowsJson) return;
  stationRowsJson = rowsJson;
  stations = rows.map(([id, name, , latitude, longitude, faultLevel, faultCount, gapCount]) => (
    { id, name, latLng: [latitude, longitude], faultLevel, faultCount, gapCount }
  ));
  if (!autoFit && stations.length) fitMapTo(stations.map(({ latLng }) => latLng));
  if (!autoFit) map.fitWorld({ animate: false });
  const usesCanvas = stations.length > MAX_DOM_MARKERS;
  markerLayer.clearLayers();
  if (!usesCanvas) for (const station of stations) markerLayer.addLayer(createStationMarker(station));
  canvasLayer.setItems(usesCanvas ? stations : [], {
    draw: drawCanvasStations,
    buildTooltip: buildStationTooltip,
    onClick: ({ id }) => openSelection({ station: id }),
  });
  layOutMarkerLabels(map);
  map.getContainer().dataset.stations = stations.length; // lets a benchmark wait for the drawing
}

/** Record where the links of the chart's series end, from the GeoJSON of map/links.py. */
export function handleLinks({ features }) {
  const seriesLinks = features.filter(({ properties }) => properties.scope === "series");
  // A line runs from the series to its neighbour, and GeoJSON puts the longitude first.
  linkLatLngs = seriesLinks.flatMap(({ geometry }) => geometry.coordinates[0].toReversed().map(([longitude, latitude]) => [latitude, longitude]));
  syncPage();
}

/**
 * With `fitsNeighbours`, fit the map to the links of the chart's series; without, restore the
 * earlier view. With `dimsStations`, shrink the canvas' stations to reveal the layer below.
 */
export function setMapMode({ fitsNeighbours, dimsStations }) {
  if (!map) return;
  if (areStationsDimmed !== dimsStations) {
    areStationsDimmed = dimsStations;
    canvasLayer.redraw();
  }
  const linksKey = String(linkLatLngs);
  if (fitsNeighbours && linkLatLngs.length && neighbourView?.linksKey !== linksKey) {
    const savedView = neighbourView?.savedView ?? { centre: map.getCenter(), zoom: map.getZoom(), autoFit };
    neighbourView = { linksKey, savedView };
    fitMapTo(linkLatLngs);
  } else if (!fitsNeighbours && neighbourView) {
    const { savedView } = neighbourView;
    neighbourView = undefined;
    autoFit = savedView.autoFit;
    map.setView(savedView.centre, savedView.zoom, { animate: false });
  }
}

export function panToStation(stationId) {
  const latLng = findStationLatLng(stationId);
  if (latLng) map.panInside(latLng, { padding: [16, 16], animate: false });
}

/** Put the hover ring on a station; remove the ring if the station is not on the map. */
export function highlightStation(stationId) {
  const latLng = stationId ? findStationLatLng(stationId) : undefined;
  if (latLng) hoverMarker.setLatLng(latLng).addTo(map);
  else hoverMarker?.remove();
}

function initMap(leafletMap) {
  map = leafletMap;
  map.keyboard.disable();
  markerLayer = L.layerGroup().addTo(map);
  canvasLayer = new CanvasLayer().addTo(map);
  hoverMarker = createRingMarker([0, 0], "highlight-ring hovered");
  map.on("moveend", () => layOutMarkerLabels(map));
  for (const type of ["pointerdown", "wheel"]) map.getContainer().addEventListener(type, stopAutoFit, { capture: true, passive: true });
  new ResizeObserver(() => {
    map.invalidateSize({ animate: false });
    if (autoFit?.latLngs) map.fitBounds(autoFit.latLngs, FIT_OPTIONS);
  }).observe(map.getContainer());
  mapResolvers.resolve(map);
}

function stopAutoFit() {
  if (autoFit) autoFit = { latLngs: undefined };
}

function drawCanvasStations(context, visibleStations) {
  drawStationDots(context, visibleStations, { isDimmed: areStationsDimmed });
  if (neighbourView) drawStationLabels(context, visibleStations, linkLatLngs);
}

function findStationLatLng(stationId) {
  return stations.find(({ id }) => id === stationId)?.latLng;
}
