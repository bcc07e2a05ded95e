// Style functions for the map's GeoJSON layers. dash-leaflet looks them up by the names that
// map/panel.py and map/links.py give it.
import { ACCENT_COLOUR, MUTED_COLOUR } from "./colours.js";

const WATER_COLOUR = "#d9e6f0";
const LAND_STYLE = { color: "#bccbd8", weight: 0.7, fillColor: "#f7f7f4", fillOpacity: 1 };
const BASEMAP_STYLES = {
  land: LAND_STYLE,
  island: LAND_STYLE,
  lake: { ...LAND_STYLE, fillColor: WATER_COLOUR },
  river: { color: "#b3cde3", weight: 1.1 },
  border: { color: "#c3c0c9", weight: 1, dashArray: "4 3" },
};
const ICON_SIZE_PX = 22;

export function getBasemapStyle({ properties }) {
  return { ...BASEMAP_STYLES[properties.layer], pane: "basemap" };
}

/** Return the style of a link from map/links.py; its line width grows with its weight. */
export function getLinkStyle({ properties: { weight, scope, is_fallback: isFallback } }) {
  if (scope === "network") return { color: MUTED_COLOUR, opacity: 0.5, weight: 0.6 + 5 * weight };
  return { color: ACCENT_COLOUR, opacity: 0.6, weight: 1 + 11 * weight, dashArray: isFallback ? "5 7" : null, lineCap: "butt" };
}

/** Return the ring around the station of the chart's series. */
export function createSelectionMarker(_feature, latLng) {
  return createRingMarker(latLng, "highlight-ring");
}

export function createRingMarker(latLng, className) {
  return L.marker(latLng, { icon: createIcon("", className), interactive: false, keyboard: false });
}

/** Pass station names as an element: Leaflet parses a string `content` as HTML. */
export function createIcon(content, className) {
  return L.divIcon({ html: content, className, iconSize: [ICON_SIZE_PX, ICON_SIZE_PX] });
}
