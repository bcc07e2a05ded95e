// The decision bar's actions: accept, keep, reject, edit, snooze, undo, next and previous.
import { getLatestOwnDecisionId, sendCommand } from "./commands.js";
import { openSnoozeDialog } from "./dialogs.js";
import { openEditor } from "./editor.js";
import { openSelection } from "./navigation.js";
import { chartState, isBusy } from "./state.js";

const getUndoableDecisionId = () => chartState.episode?.decision_id ?? getLatestOwnDecisionId();

export function isActionAllowed(action) {
  const { episode, series } = chartState;
  switch (action) {
    case "undo": return Boolean(getUndoableDecisionId() && series?.is_editable !== false);
    case "edit": return Boolean(series?.is_editable);
    case "next": return Boolean(chartState.next_item_id);
    case "previous": return Boolean(chartState.previous_item_id);
    default: return Boolean(episode?.allowed_actions.includes(action));
  }
}

/**
 * Run an action on the episode that is on screen; do nothing while the page is busy.
 * With `singleEpisode`, leave the other episodes of its incident undecided.
 */
export function runDecisionAction(action, { singleEpisode = false } = {}) {
  if (isBusy() || !isActionAllowed(action)) return;
  switch (action) {
    case "next": return openSelection({ episode: chartState.next_item_id });
    case "previous": return openSelection({ episode: chartState.previous_item_id });
    case "edit": return openEditor();
    case "undo": return undoDecision();
    default: return decideEpisode(action, singleEpisode);
  }
}

/**
 * Return a function that opens the episode after the current one. The target is chosen now,
 * because a decision removes the current episode from the queue.
 */
export function createAdvanceCallback({ singleEpisode }) {
  const { episode, next_item_id: nextItemId } = chartState;
  const staysInIncident = singleEpisode && episode.next_member_id !== episode.id;
  const targetId = staysInIncident ? episode.next_member_id : nextItemId;
  return () => openSelection({ episode: targetId ?? episode.id });
}

function undoDecision() {
  const command = { action: "undo", decision_id: getUndoableDecisionId(), is_latest: !chartState.episode?.decision_id };
  const onSuccess = ({ episode_id: episodeId }) => {
    if (episodeId) openSelection({ episode: episodeId, status: null });
  };
  sendCommand(command, { onSuccess });
}

function decideEpisode(action, singleEpisode) {
  const { episode } = chartState;
  const versions = singleEpisode ? { [episode.id]: episode.versions[episode.id] } : episode.versions;
  const command = { action, episode_versions: versions };
  const advance = createAdvanceCallback({ singleEpisode });
  if (action === "snooze" && !episode.is_snoozed) {
    openSnoozeDialog((until) => sendCommand({ ...command, until }, { onSuccess: advance }));
  } else if (action !== "snooze" && chartState.next_item_id && !singleEpisode) {
    // Advance optimistically: the next chart loads while the decision is saved.
    sendCommand(command, { previousEpisodeId: episode.id });
    advance();
  } else {
    sendCommand(command, { onSuccess: advance });
  }
}
