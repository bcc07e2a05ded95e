// The form for a decision on any time range. Each change requests a preview with the chart
// (chart/editor.py), and only the form that the server last previewed can be saved.
import { sendCommand } from "./commands.js";
import { createAdvanceCallback } from "./decisions.js";
import { isVisibleFor, queryOne, TYPING_DEBOUNCE_MS } from "./dom.js";
import { navigate } from "./navigation.js";
import { showNotification } from "./notifications.js";
import { scheduleRefresh } from "./panels.js";
import { chartState, isBusy, setBusyFlags } from "./state.js";
import { toIsoString, writeUrlState } from "./url_state.js";

const MINUTE_MS = 60_000;
const MAX_PASTE_CHARACTERS = 1_500_000; // keeps the request below the server's size limit
const OFFSET_FIELDS = ["offset", "start_offset", "end_offset"];
const TEXT_FIELDS = ["start", "end", ...OFFSET_FIELDS, "minutes", "values"];
const DEFAULT_ACTIONS_BY_FAULT_KIND = { offset: "offset", drift: "drift", shifted: "shift", gap: "set" };

let formElement;
let editForm = null; // the EditForm (chart/edit_form.py) to preview; null while the editor is closed
let presetFields; // EditForm fields that have no input element
let debounceTimer;

export function getEditForm() {
  return editForm;
}

export const isInEditor = (element) => formElement.contains(element);

export function initEditor() {
  formElement = queryOne("#editor");
  queryOne("#editor-slot").append(formElement);
  formElement.addEventListener("submit", (event) => {
    event.preventDefault();
    saveEdit();
  });
  formElement.cancel.addEventListener("click", closeEditor);
  formElement.addEventListener("input", ({ target }) => {
    if (target === formElement.comment) return;
    if (!TEXT_FIELDS.includes(target.name)) return requestPreview();
    clearTimeout(debounceTimer);
    setBusyFlags({ isTyping: true });
    debounceTimer = setTimeout(requestPreview, TYPING_DEBOUNCE_MS);
  });
}

/**
 * Open the editor on `range` (two epoch milliseconds), by default the episode's range or the
 * chart's window. `cellIds` are the radar cells that the lasso has selected.
 */
export function openEditor(range, cellIds) {
  const { episode, series } = chartState;
  if (!series?.is_editable) return;
  // A new range keeps the other fields. A visit's correction then uses only the range's start.
  const needsReset = !editForm || presetFields.action === "undo" || (presetFields.action && !range) || cellIds;
  if (needsReset) {
    const editedEpisode = range ? undefined : episode;
    const defaultChannels = editedEpisode?.channels.length ? editedEpisode.channels : [series.channel].filter(Boolean);
    resetForm({ channels: cellIds ?? defaultChannels });
    formElement.elements.action.value = DEFAULT_ACTIONS_BY_FAULT_KIND[editedEpisode?.kind] ?? "reject";
  }
  setRangeFields(range ?? episode?.range ?? series.window);
  writeUrlState({ pane: null }, { replace: true });
  requestPreview();
}

/** Navigate as an EditorLink (components.py) says, and open the editor with its fields. */
export function followEditorLink({ url_changes: urlChanges, fields }) {
  navigate(urlChanges);
  resetForm(fields);
  formElement.include_batch.checked = fields.include_batch;
  if (fields.visit_id) setRangeFields();
  requestPreview();
}

export function closeEditor() {
  if (!editForm) return;
  clearTimeout(debounceTimer);
  editForm = null;
  setEditorVisible(false);
  setBusyFlags({ isTyping: false });
  scheduleRefresh();
}

/** Show the EditPreviewState that came with the chart; close the editor if there is none. */
export function showEditPreview(preview) {
  if (!editForm) return;
  if (!preview) return closeEditor();
  const previewText = formElement.querySelector(".preview-text");
  previewText.textContent = preview.message;
  previewText.classList.toggle("error", !preview.form);
  formElement.querySelector(".title").textContent = preview.title;
  formElement.querySelector(".batch-count").textContent = preview.other_batch_count;
  formElement.include_batch.closest("label").hidden = !preview.other_batch_count;
  for (const name of OFFSET_FIELDS) formElement[name].placeholder = preview.default_offsets[name] ?? "";
  if (editForm.action === "estimate") setEstimatorOptions(preview);
  if (presetFields.visit_id && preview.range && !formElement.start.value) {
    setRangeFields(); // the zoom to the correction may have changed the axis' UTC offset
    formElement.start.placeholder = formatAxisTime(preview.range[0]);
  }
  formElement.save.disabled = !preview.form;
}

/** List the estimators that have values in the range, and select the previewed one. */
function setEstimatorOptions({ estimators, form }) {
  const select = formElement.estimator;
  const selectedName = form?.estimator ?? editForm.estimator;
  // Replacing the options would close the list while the user is choosing.
  if (String([...select.options].map(({ value }) => value)) === String(estimators)) return;
  select.replaceChildren(...estimators.map((name) => new Option(name, name, false, name === selectedName)));
}

/** Handle a keydown event while the editor is open; return whether it was consumed. */
export function handleEditorKey(event) {
  if (!editForm || document.body.dataset.screen !== "review") return false;
  if (event.key === "Escape") closeEditor();
  else if (isSaveKey(event)) saveEdit();
  else if (!selectActionByKey(event)) return false;
  event.preventDefault();
  return true;
}

function isSaveKey({ key, target, repeat, ctrlKey, metaKey }) {
  if (key !== "Enter" || repeat) return false;
  if (target.matches("button, a, #search, select:not([name=qualifier_code], [name=estimator])")) return false;
  return !target.matches("textarea") || ctrlKey || metaKey;
}

/** Select the action whose shortcut was pressed and focus its field; return whether there is one. */
function selectActionByKey({ key, target, ctrlKey, metaKey }) {
  const isTextInput = target.matches("input:not([type=radio], [type=checkbox]), textarea, select");
  if (isTextInput || ctrlKey || metaKey || presetFields.action) return false;
  const radio = formElement.querySelector(`[data-editor-shortcut="${CSS.escape(key.toLowerCase())}"]`);
  if (!radio) return false;
  radio.click();
  formElement.querySelector(".action-fields > :not([hidden]) :is(input, textarea, select)")?.focus();
  return true;
}

/** Format a time in the zone of the chart's axis; only the date for a daily series. */
function formatAxisTime(time) {
  const { utc_offset_ms: utcOffsetMs, zone_label: zoneLabel } = chartState.series;
  const text = toIsoString(new Date(time).getTime() + utcOffsetMs).replace("T", " ");
  return zoneLabel ? text.slice(0, -1).replace(/(:00)?\.000$/, "") : text.slice(0, 10);
}

/** Fill in the start and end, or clear them, and show the axis' zone and unit. */
function setRangeFields(range) {
  const { series } = chartState;
  presetFields.utc_offset_minutes = series.utc_offset_ms / MINUTE_MS;
  [formElement.start.value, formElement.end.value] = range?.map(formatAxisTime) ?? ["", ""];
  formElement.querySelector(".zone").textContent = series.zone_label;
  for (const label of formElement.querySelectorAll(".unit")) label.textContent = series.unit;
}

function resetForm(fields) {
  formElement.reset();
  presetFields = fields;
  formElement.start.placeholder = "";
  const qualifiers = Object.entries(chartState.series?.qualifiers ?? {});
  formElement.qualifier_code.replaceChildren(...qualifiers.map(([code, meaning]) => new Option(meaning ? `${code}: ${meaning}` : code, code)));
  for (const element of formElement.querySelectorAll(".preview-text, .title")) element.textContent = "";
  document.activeElement.blur();
}

function setEditorVisible(isVisible) {
  formElement.hidden = !isVisible;
  queryOne("#decision-bar").hidden = isVisible;
}

/** Read the inputs into `editForm`, show the fields of its action, and refresh the chart. */
function requestPreview() {
  clearTimeout(debounceTimer);
  if (formElement.values.value.length > MAX_PASTE_CHARACTERS) {
    formElement.values.value = "";
    showNotification("That is too much to paste. Import it as a file.", { isError: true });
  }
  const { open_ended: openEnded } = formElement;
  const action = presetFields.action ?? formElement.elements.action.value;
  editForm = {
    ...Object.fromEntries(TEXT_FIELDS.map((name) => [name, formElement[name].value])),
    qualifier_code: formElement.qualifier_code.value,
    estimator: formElement.estimator.value,
    open_ended: openEnded.checked,
    ...presetFields,
    include_batch: formElement.include_batch.checked,
    action,
  };
  for (const element of formElement.querySelectorAll("[data-visible-for]")) element.hidden = !isVisibleFor(element, action);
  if (presetFields.correction_method === "spread") formElement.start.closest("label").hidden = true;
  formElement.end.disabled = openEnded.checked && !openEnded.closest("label").hidden;
  setEditorVisible(true);
  scheduleRefresh();
  setBusyFlags({ isTyping: false });
}

function saveEdit() {
  const { series, edit_preview: preview } = chartState;
  if (isBusy() || !preview?.form) return;
  const command = { action: "edit", series_id: series.id, form: preview.form, version: preview.version, comment: formElement.comment.value };
  sendCommand(command, { onSuccess: resolvesEpisode(preview) ? createAdvanceCallback({ singleEpisode: true }) : closeEditor });
}

/** Return whether saving the previewed edit decides the whole episode that is on screen. */
function resolvesEpisode(preview) {
  const { episode } = chartState;
  if (!episode?.allowed_actions.length || ["undo", "qualify"].includes(editForm.action) || editForm.channels.length) return false;
  const [start, end] = preview.range.map((time) => Date.parse(time) || Infinity); // a null end is open
  return start <= Date.parse(episode.range[0]) && end >= Date.parse(episode.range[1]);
}
