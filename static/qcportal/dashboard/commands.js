// Posts a command (commands.py) to the server and applies its result to the page.
import { config } from "./config.js";
import { queryOne } from "./dom.js";
import { followEditorLink } from "./editor.js";
import { openSelection } from "./navigation.js";
import { showNotification } from "./notifications.js";
import { notifyChange } from "./panels.js";
import { setLastDecisionId } from "./polling.js";
import { isChartLoading, setBusyFlags } from "./state.js";
import { readUrlState } from "./url_state.js";

const CHART_WAIT_INTERVAL_MS = 30;

let undoStack = []; // ids of the decisions made since the page loaded

export const getLatestOwnDecisionId = () => undoStack.at(-1);

/**
 * Post `command` and return its CommandResult, or undefined if the request failed, which
 * notifications.js reports. `onSuccess` receives the result. `previousEpisodeId` is set when the
 * page has already moved on from the command's episode, and is shown again on an error.
 */
export async function sendCommand(command, { onSuccess, previousEpisodeId } = {}) {
  setBusyFlags({ isCommandPending: true });
  const headers = { "Content-Type": "application/json", "X-CSRFToken": readCsrfToken() };
  const body = JSON.stringify({ url_state: readUrlState(), command });
  const response = await fetch(config.command_url, { method: "POST", headers, body }).catch(() => null);
  if (!response?.ok) return undefined;
  const result = await response.json();
  setBusyFlags({ isCommandPending: false });
  if (result.editor_link) followEditorLink(result.editor_link);
  else applyResult(command, result, onSuccess, previousEpisodeId);
  return result;
}

function readCsrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1];
}

function applyResult(command, result, onSuccess, previousEpisodeId) {
  const isShownInDialog = result.is_error && queryOne("dialog[open]");
  if (!isShownInDialog) showNotification(result.message, { isError: result.is_error });
  updateUndoStack(command, result);
  if (!result.is_error) onSuccess?.(result);
  setLastDecisionId(result.last_decision_id);
  if (previousEpisodeId && !result.is_error) return refreshAfterChartLoads();
  if (previousEpisodeId) openSelection({ episode: previousEpisodeId });
  setBusyFlags({ isChartLoading: true });
  notifyChange("review");
}

function updateUndoStack(command, result) {
  if (result.decision_id) undoStack.push(result.decision_id);
  // Also drop a decision whose undo failed: it would block the undoing of earlier ones.
  const removedIds = [command.decision_id, ...result.undone_decision_ids];
  undoStack = undoStack.filter((id) => !removedIds.includes(id));
}

// An immediate refresh would discard the chart response that is in flight.
function refreshAfterChartLoads() {
  if (isChartLoading()) setTimeout(refreshAfterChartLoads, CHART_WAIT_INTERVAL_MS);
  else notifyChange("review");
}
