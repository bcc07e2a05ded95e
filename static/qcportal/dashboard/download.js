// The download dialog, opened from the chart or from the approval summary.
import { showFieldsFor } from "./dialogs.js";
import { createElement, queryOne } from "./dom.js";
import { unmonitoredFetch } from "./notifications.js";
import { chartState } from "./state.js";
import { readUrlDates, readUrlState } from "./url_state.js";

const DAY_FIELDS = ["first_day", "last_day"];
const QUERY_FIELDS = [...DAY_FIELDS, "format", "aggregate", "approved"]; // named as in the REST API

/**
 * Show the dialog. `approvalQuery` holds the REST filters that select the approval summary's
 * series; it is undefined for the chart. The format and the step keep their last values.
 */
export function openDownloadDialog(approvalQuery) {
  const form = queryOne("#download-dialog form");
  const source = approvalQuery ? "approval" : "chart";
  for (const option of form.querySelectorAll("[data-source]")) option.hidden = option.disabled = option.dataset.source !== source;
  const selectedDays = readUrlDates(approvalQuery ? "days" : "period")?.sort();
  [form.first_day.value, form.last_day.value] = selectedDays ?? chartState.series.window.map((time) => time.slice(0, 10));
  form.series.value = approvalQuery ? "approval" : "";
  form.period.value = selectedDays ? "days" : "";
  form.period.onchange = () => showFieldsFor(form, form.period.value);
  showFieldsFor(form, form.period.value);
  form.approved.checked = false;
  setErrorMessage(form, "");
  form.onsubmit = (event) => {
    event.preventDefault();
    downloadFile(form, approvalQuery);
  };
  form.closest("dialog").showModal();
  form.save.focus();
}

function buildDownloadUrl(form, approvalQuery) {
  const { series } = chartState;
  const chartUrl = approvalQuery ? undefined : new URL(queryOne(".download").href);
  // Undefined when only the chart's series is downloaded.
  const seriesFilters = {
    approval: approvalQuery,
    station: { station: series?.station_code },
    variable: { variable: series?.variable },
    network: {},
  }[form.series.value];
  const fields = new FormData(form);
  const query = {
    ...(chartUrl && Object.fromEntries(chartUrl.searchParams)),
    ...(seriesFilters && { network: readUrlState().network, ...seriesFilters }),
    ...(form.period.value === "window" && { start: series.window[0], end: series.window[1] }),
    ...Object.fromEntries(QUERY_FIELDS.filter((name) => fields.get(name)).map((name) => [name, fields.get(name)])),
  };
  return `${seriesFilters ? form.dataset.multiSeriesUrl : chartUrl.pathname}?${new URLSearchParams(query)}`;
}

// Uses fetch, because a browser that follows a download link does not show an error response.
async function downloadFile(form, approvalQuery) {
  const dialog = form.closest("dialog");
  const abortController = new AbortController();
  dialog.addEventListener("close", () => abortController.abort(), { once: true });
  setErrorMessage(form, "");
  Object.assign(form.save, { disabled: true, textContent: "Downloading…" });
  try {
    const response = await unmonitoredFetch(buildDownloadUrl(form, approvalQuery), { signal: abortController.signal });
    if (!response.ok) return setErrorMessage(form, Object.values(await response.json()).flat().join(" "));
    saveBlob(await response.blob(), buildFileName(response));
    dialog.close();
  } catch {
    setErrorMessage(form, "The download broke off, and nothing was saved.");
  } finally {
    Object.assign(form.save, { disabled: false, textContent: "Download" });
  }
}

/** Return the server's file name with the requested first and last day appended to its stem. */
function buildFileName(response) {
  const [, stem, extension] = response.headers.get("Content-Disposition").match(/filename="(.*)(\.\w+)"/);
  const days = DAY_FIELDS.flatMap((name) => new URL(response.url).searchParams.getAll(name));
  return [stem, ...days].join("_") + extension;
}

function saveBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  Object.assign(createElement("a", ""), { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}

function setErrorMessage(form, text) {
  form.querySelector(".error-message").textContent = text;
}
