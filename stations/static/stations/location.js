// Synchronises the coordinate inputs on a station's admin page with the marker on its map.
document.addEventListener("DOMContentLoaded", () => {
  const MAX_ZOOM = 19;
  const PADDING_PIXELS = [45, 45];
  const COORDINATE_DECIMALS = 5;

  const widget = document.querySelector(".location");
  const { tileUrl, attribution, otherStations } = JSON.parse(widget.querySelector("script").textContent);
  const [latitudeInput, longitudeInput] = widget.querySelectorAll("input");
  const map = L.map(widget.querySelector(".location-map"), { maxZoom: MAX_ZOOM });
  const marker = L.marker([0, 0], { draggable: true });

  /** Return [latitude, longitude] from the inputs, or null if either is blank or out of range. */
  function readPosition() {
    const latitude = latitudeInput.valueAsNumber;
    const longitude = longitudeInput.valueAsNumber;
    return Math.abs(latitude) <= 90 && Math.abs(longitude) <= 180 ? [latitude, longitude] : null;
  }

  function updateMarker() {
    const position = readPosition();
    if (position) marker.setLatLng(position).addTo(map);
    else marker.remove();
  }

  function setPosition(latLng) {
    latitudeInput.value = latLng.lat.toFixed(COORDINATE_DECIMALS);
    longitudeInput.value = latLng.wrap().lng.toFixed(COORDINATE_DECIMALS);
    updateMarker();
  }

  const positions = [...otherStations.map(([, ...position]) => position), readPosition()].filter(Boolean);
  if (positions.length) map.fitBounds(positions, { maxZoom: 12, padding: PADDING_PIXELS });
  else map.setView([25, 0], 1); // the whole world
  if (tileUrl) L.tileLayer(tileUrl, { attribution, maxZoom: MAX_ZOOM }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
  for (const [name, ...position] of otherStations) {
    // Leaflet would parse a string as HTML, so the tooltip is an element.
    const tooltip = Object.assign(document.createElement("span"), { textContent: name });
    L.circleMarker(position, { radius: 4, color: "#5d6b7a" }).bindTooltip(tooltip).addTo(map);
  }

  updateMarker();
  map.on("click", (event) => setPosition(event.latlng));
  marker.on("dragend", () => setPosition(marker.getLatLng()));
  widget.addEventListener("input", () => {
    updateMarker();
    const position = readPosition();
    if (position) map.panInside(position, { padding: PADDING_PIXELS });
  });
});
