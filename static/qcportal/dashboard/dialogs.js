// The modal dialogs of templates/dashboard/dialogs.html, except the one in download.js.
import { invalidateApprovalSummary } from "./calendar.js";
import { sendCommand } from "./commands.js";
import { createElement, isVisibleFor, queryAll, queryOne } from "./dom.js";
import { applyFilters, navigate, openSelection } from "./navigation.js";
import { syncPage } from "./page_sync.js";
import { requestPanel } from "./panels.js";
import { chartState, isBusy } from "./state.js";
import { readUrlDates, toIsoString } from "./url_state.js";

const DAY_MS = 86_400_000;
const DEFAULT_SNOOZE_DAYS = 7;
const DEFAULT_PERIOD_DAYS = 30;

let bulkAcceptPreview;

export function initDialogs() {
  for (const dialog of queryAll("dialog")) {
    dialog.addEventListener("close", () => {
      document.activeElement.blur();
      syncPage();
    });
    dialog.addEventListener("click", ({ target }) => {
      const isBackdropClick = target === dialog;
      if (isBackdropClick || target.name === "cancel") dialog.close();
    });
  }
}

/** Show the labelled fields whose `data-visible-for` lists `value`, and hide the others. */
export function showFieldsFor(form, value) {
  for (const label of form.querySelectorAll("[data-visible-for]")) {
    label.hidden = !isVisibleFor(label, value);
    label.control.disabled = label.hidden; // or the browser would still require it
  }
}

export function openHelpDialog() {
  queryOne("#help-dialog").showModal();
}

/** Ask for a date, and pass it to `onSubmit` as YYYY-MM-DD. */
export function openSnoozeDialog(onSubmit) {
  openDialog("#snooze-dialog", {
    initForm: (form) => Object.assign(form.until, { value: formatDayFromNow(DEFAULT_SNOOZE_DAYS), min: formatDayFromNow(1) }),
    onSubmit: (form) => onSubmit(form.until.value),
  });
}

export function openPeriodFilterDialog() {
  openDateRangeDialog("period", applyFilters);
}

export function openApprovalDaysDialog() {
  openDateRangeDialog("days", navigate);
}

export function openAsOfDialog() {
  openDialog("#as-of-dialog", {
    initForm: (form) => (form.time.value = `${formatDayFromNow(0)}T00:00`),
    onSubmit: (form) => navigate({ as_of: `${form.time.value}Z`, pane: null }),
  });
}

export function openVisitDialog() {
  const { series } = chartState;
  if (isBusy() || !series?.is_editable) return;
  const { id: seriesId, channel, unit, visit_dialog: defaults } = series;
  openCommandDialog("#visit-dialog", {
    initForm(form) {
      setTextsByClass(form, { title: defaults.title, variable: defaults.variable_label, unit });
      for (const option of form.kind.querySelectorAll("[data-measurement]")) {
        option.hidden = option.disabled = option.value !== defaults.measurement_kind;
      }
      form.kind.value = defaults.measurement_kind;
      form.time.placeholder = defaults.example_time;
      form.kind.onchange = () => showFieldsFor(form, form.kind.value);
      showFieldsFor(form, form.kind.value);
    },
    buildCommand: (form) => ({ action: "add_visit", series_id: seriesId, form: { ...readFields(form), channel } }),
    onSuccess: (result) => openSelection({ series: seriesId, channel, visit: result.visit_id, pane: null }),
  });
}

/** Confirm and send the command of a button made by `build_confirm_button` (components.py). */
export function openConfirmDialog({ command, title, message, required_field: requiredField }) {
  const needsReason = requiredField === "reason";
  openCommandDialog("#confirm-dialog", {
    initForm(form) {
      setTextsByClass(form, { title, "preview-text": message, "comment-label": needsReason ? "Reason" : "Comment" });
      form.save.textContent = title;
      form.comment.required = needsReason;
      showFieldsFor(form, requiredField);
    },
    buildCommand: (form) => ({ ...command, ...readFields(form) }),
    onSuccess: invalidateApprovalSummary,
  });
}

export function openBulkAcceptDialog() {
  if (isBusy()) return;
  openDialog("#bulk-accept-dialog", {
    initForm() {
      showBulkAcceptPreview({ message: "Counting…", exclusions: [], episode_versions: {} });
      requestPanel("bulk_accept");
    },
    onSubmit(form) {
      const command = { action: "accept", episode_versions: bulkAcceptPreview.episode_versions, comment: form.comment.value };
      sendCommand(command, { onSuccess: () => applyFilters({}) });
    },
  });
}

/** Show the response of panels/bulk_accept.py in the bulk accept dialog. */
export function showBulkAcceptPreview(preview) {
  bulkAcceptPreview = preview;
  const form = queryOne("#bulk-accept-dialog form");
  form.querySelector(".preview-text").textContent = preview.message;
  form.querySelector("ul").replaceChildren(...preview.exclusions.map((text) => createElement("li", "", text)));
  form.querySelector(".exclusions").hidden = !preview.exclusions.length;
  form.save.disabled = !Object.keys(preview.episode_versions).length;
}

/** Reset the dialog's form and show it. Both callbacks receive the form. */
function openDialog(selector, { initForm, onSubmit, closesOnSubmit = true }) {
  const dialog = queryOne(selector);
  const form = dialog.querySelector("form");
  form.reset();
  initForm(form);
  form.onsubmit = (event) => {
    if (!closesOnSubmit) event.preventDefault();
    onSubmit(form);
  };
  dialog.showModal();
}

/** Show a dialog that sends a command. On an error it stays open, with the message and the input. */
function openCommandDialog(selector, { initForm, buildCommand, onSuccess }) {
  const dialog = queryOne(selector);
  const errorMessage = dialog.querySelector(".error-message");
  errorMessage.textContent = "";
  let isSending = false;
  async function onSubmit(form) {
    if (isSending) return;
    isSending = true;
    const result = await sendCommand(buildCommand(form), { onSuccess });
    isSending = false;
    if (result?.is_error) errorMessage.textContent = result.message;
    else dialog.close();
  }
  openDialog(selector, { initForm, onSubmit, closesOnSubmit: false });
}

/** Ask for the first and last day of a URL parameter, and pass the URL change to `applyChanges`. */
function openDateRangeDialog(parameter, applyChanges) {
  openDialog("#period-dialog", {
    initForm(form) {
      const defaultDays = [formatDayFromNow(-DEFAULT_PERIOD_DAYS), formatDayFromNow(0)];
      [form.first_day.value, form.last_day.value] = readUrlDates(parameter) ?? defaultDays;
    },
    onSubmit: (form) => applyChanges({ [parameter]: [form.first_day.value, form.last_day.value].sort().join("..") }),
  });
}

function formatDayFromNow(dayOffset) {
  return toIsoString(Date.now() + dayOffset * DAY_MS).slice(0, 10);
}

function readFields(form) {
  return Object.fromEntries(new FormData(form));
}

function setTextsByClass(form, textsByClass) {
  for (const [className, text] of Object.entries(textsByClass)) {
    for (const element of form.querySelectorAll(`.${className}`)) element.textContent = text;
  }
}
