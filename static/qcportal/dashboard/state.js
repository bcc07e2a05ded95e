// Client state outside the URL: what the chart shows, and whether the user may act on it.
import { queryOne } from "./dom.js";
import { readUrlState } from "./url_state.js";

/** The latest ChartState from the server; chart/state.py defines its fields. */
export let chartState = {};

// While any flag is set, the screen may differ from what a command would act on, so commands are
// ignored.
const busyFlags = {
  isChartLoading: true,
  isCommandPending: false,
  isTyping: false,
  isTargetChanged: false, // the server has just changed what a key press would decide
};

export function setChartState(state) {
  chartState = state;
}

export function setBusyFlags(flags) {
  Object.assign(busyFlags, flags);
  queryOne("main").ariaBusy = isBusy();
}

export const isBusy = () => Object.values(busyFlags).some(Boolean);
export const isChartLoading = () => busyFlags.isChartLoading;
export const isCommandPending = () => busyFlags.isCommandPending;

/** Return whether the map is wide: as the URL says, or by default for a radar grid. */
export function isMapWide() {
  const { wide } = readUrlState();
  return wide === undefined ? chartState.series?.layout === "cells" : wide === "1";
}

/** Return the time to show on the map: the URL's, the episode's start, or the chart's end. */
export function getRequestedMapTime() {
  return readUrlState().at ?? chartState.episode?.range[0] ?? chartState.series?.window[1];
}
