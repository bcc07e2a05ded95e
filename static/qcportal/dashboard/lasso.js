// Lasso selection of radar cells on the map. It opens the editor on those cells at the map's time.
import { PREVIEW_COLOUR } from "./colours.js";
import { getVisibleCells } from "./current_arrows.js";
import { createElement, queryOne } from "./dom.js";
import { openEditor } from "./editor.js";
import { showNotification } from "./notifications.js";
import { chartState } from "./state.js";
import { getTimeSliceTime } from "./time_slices.js";
import { writeUrlState } from "./url_state.js";

const BUTTON_SELECTOR = "[data-action=toggle-lasso]";

let canvas; // covers the map while the lasso is active

export function toggleLasso() {
  if (canvas) return stopLasso();
  const mapElement = queryOne("#map");
  canvas = Object.assign(createElement("canvas", "lasso"), { width: mapElement.clientWidth, height: mapElement.clientHeight });
  canvas.onpointerdown = startPath;
  mapElement.after(canvas);
  queryOne(BUTTON_SELECTOR).ariaPressed = true;
}

function stopLasso() {
  canvas?.remove();
  canvas = undefined;
  queryOne(BUTTON_SELECTOR)?.removeAttribute("aria-pressed");
}

function startPath(downEvent) {
  const { left, top } = canvas.getBoundingClientRect();
  const context = canvas.getContext("2d");
  const path = new Path2D();
  Object.assign(context, { strokeStyle: PREVIEW_COLOUR, fillStyle: `${PREVIEW_COLOUR}22`, lineWidth: 1.5 });
  function extendPath({ clientX, clientY }) {
    path.lineTo(clientX - left, clientY - top);
    context.clearRect(0, 0, canvas.width, canvas.height);
    context.fill(path);
    context.stroke(path);
  }
  canvas.setPointerCapture(downEvent.pointerId);
  extendPath(downEvent);
  canvas.onpointermove = extendPath;
  canvas.onpointerup = () => {
    const cellIds = getVisibleCells().filter(({ x, y }) => context.isPointInPath(path, x, y)).map(({ id }) => id);
    stopLasso();
    editCells(cellIds);
  };
}

function editCells(cellIds) {
  if (!cellIds.length) return showNotification("The lasso holds no cell.", { isError: true });
  // The chart shows the preview, so it must show one of the selected cells.
  if (!cellIds.includes(chartState.series?.channel)) writeUrlState({ channel: cellIds[Math.floor(cellIds.length / 2)] }, { replace: true });
  const time = getTimeSliceTime();
  openEditor([time, time], cellIds);
}
