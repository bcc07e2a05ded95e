// The transient notification, and the banner that reports a failed request.
import { createElement, queryOne } from "./dom.js";
import { isCommandPending, setBusyFlags } from "./state.js";

const INFO_DURATION_MS = 5000;
const ERROR_DURATION_MS = 15000;

let hideTimer;

/** The browser's `fetch`, for callers that report their own errors. */
export const unmonitoredFetch = window.fetch.bind(window);

export function showNotification(text, { isError = false } = {}) {
  const notification = queryOne("#notification");
  Object.assign(notification, { textContent: text, className: isError ? "error" : "", hidden: !text });
  clearTimeout(hideTimer);
  hideTimer = setTimeout(() => (notification.hidden = true), isError ? ERROR_DURATION_MS : INFO_DURATION_MS);
}

/** Wrap `window.fetch` to report failures, because Dash has no hook for a failed request. */
export function monitorRequests() {
  window.fetch = async (...request) => {
    try {
      const response = await unmonitoredFetch(...request);
      if (response.status === 403) showErrorBanner("Your login has ended.");
      else if (!response.ok) showErrorBanner("The portal could not answer; its log has the cause.");
      return response;
    } catch (error) {
      showErrorBanner("The portal cannot be reached. Check that it is running.");
      throw error;
    }
  };
}

function showErrorBanner(text) {
  const banner = queryOne("#error-banner");
  banner.replaceChildren(`${text} `, Object.assign(createElement("a", "", "Reload"), { href: "" }));
  banner.hidden = false;
  if (isCommandPending()) showNotification("No answer came. Check whether your decision was saved.", { isError: true });
  // The chart may be stale, so block commands until it has been reloaded.
  setBusyFlags({ isChartLoading: true, isCommandPending: false });
}
