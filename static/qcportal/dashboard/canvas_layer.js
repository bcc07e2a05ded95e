// A canvas overlay on the Leaflet map, for more items than DOM markers can handle.
import { createElement } from "./dom.js";

const HIT_RADIUS_PX = 12;
const VIEWPORT_MARGIN_PX = 20;

export class CanvasLayer {
  /** Objects with a `latLng`. Drawing sets their `x` and `y`, in pixels of the map's container. */
  items = [];
  visibleItems = [];
  #map;
  #canvas = createElement("canvas", "canvas-layer leaflet-zoom-hide");
  #tooltip = L.tooltip({ direction: "top", offset: [0, -8] });
  #handlers;

  /** Attach the canvas and its pointer handlers to `map`, and return this layer. */
  addTo(map) {
    this.#map = map;
    map.getPane("shadowPane").append(this.#canvas);
    map.on("moveend resize", () => this.redraw());
    map.on("click", ({ containerPoint }) => {
      const item = this.#findItemAt(containerPoint);
      if (item) this.#handlers.onClick(item);
    });
    map.on("mouseout", () => this.#tooltip.close());
    map.on("mousemove", ({ containerPoint }) => {
      this.#tooltip.close();
      const item = this.#findItemAt(containerPoint);
      if (item) this.#tooltip.setLatLng(item.latLng).setContent(this.#handlers.buildTooltip(item)).openOn(map);
    });
    return this;
  }

  /** Show `items`. `handlers` has draw(context, visibleItems), buildTooltip(item) and onClick(item). */
  setItems(items, handlers) {
    this.items = items;
    this.#handlers = handlers;
    this.redraw();
  }

  redraw() {
    const canvas = this.#canvas;
    this.visibleItems = [];
    canvas.hidden = !this.items.length;
    if (canvas.hidden) return;
    const { x: width, y: height } = this.#map.getSize();
    L.DomUtil.setPosition(canvas, this.#map.containerPointToLayerPoint([0, 0]));
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    for (const item of this.items) {
      const point = this.#map.latLngToContainerPoint(item.latLng);
      item.x = point.x;
      item.y = point.y;
    }
    const margin = VIEWPORT_MARGIN_PX;
    this.visibleItems = this.items.filter(({ x, y }) => x > -margin && y > -margin && x < width + margin && y < height + margin);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.#handlers.draw(context, this.visibleItems);
  }

  /** Return the nearest visible item within the hit radius of `point`, or undefined. */
  #findItemAt(point) {
    const getDistance = ({ x, y }) => Math.hypot(x - point.x, y - point.y);
    const nearest = this.visibleItems.reduce((best, item) => (getDistance(item) < getDistance(best) ? item : best), this.visibleItems[0]);
    return nearest && getDistance(nearest) < HIT_RADIUS_PX ? nearest : undefined;
  }
}
