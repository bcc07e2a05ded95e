// Keyboard shortcuts. Most keys activate the visible element whose `data-shortcut` names them; the
// tables below hold the shortcuts that have no element.
import { handleCalendarKey } from "./calendar.js";
import { panAndZoomChart } from "./chart_pointer.js";
import { activateButton } from "./controls.js";
import { runDecisionAction } from "./decisions.js";
import { queryAll, queryOne } from "./dom.js";
import { getEditForm, handleEditorKey, isInEditor } from "./editor.js";
import { openSelection } from "./navigation.js";
import { chartState } from "./state.js";

const TEXT_INPUT_SELECTOR = "input:not([type=radio], [type=checkbox], [type=range]), textarea, select";
const PAN_FRACTION = 0.3; // of the chart's window

// Inactive while the editor is open.
const QUEUE_SHORTCUTS = {
  p: () => runDecisionAction("previous"),
  arrowup: () => runDecisionAction("previous"),
  arrowdown: () => runDecisionAction("next"),
  "[": () => chartState.episode && openSelection({ episode: chartState.episode.previous_member_id }),
  "]": () => chartState.episode && openSelection({ episode: chartState.episode.next_member_id }),
};
const CHART_SHORTCUTS = {
  arrowleft: () => panAndZoomChart({ panFraction: -PAN_FRACTION }),
  arrowright: () => panAndZoomChart({ panFraction: PAN_FRACTION }),
  "+": () => panAndZoomChart({ widthFactor: 0.5 }),
  "=": () => panAndZoomChart({ widthFactor: 0.5 }),
  "-": () => panAndZoomChart({ widthFactor: 2 }),
};

export function initKeyboard() {
  document.addEventListener("keydown", handleKeyDown);
}

function handleKeyDown(event) {
  const { target } = event;
  const key = event.key.toLowerCase();
  if (queryOne("dialog[open]") || event.altKey || handleEditorKey(event)) return;
  if (target.matches(TEXT_INPUT_SELECTOR)) {
    if (["enter", "escape"].includes(key) && !isInEditor(target)) target.blur();
    return;
  }
  if (event.ctrlKey || event.metaKey || handleCalendarKey(event)) return;
  if (key === "enter" && (event.repeat || target.matches("button, a, summary"))) return;
  if (target.matches("[type=range]") && key.startsWith("arrow")) return;

  const handler = findShortcutHandler(key);
  // An upper-case `data-shortcut` means the letter with Shift.
  const element = (event.shiftKey && findShortcutElement(key.toUpperCase())) || findShortcutElement(key);
  if (!handler && !element) return;
  event.preventDefault();
  if (handler) handler();
  else activateElement(element, event);
}

function findShortcutHandler(key) {
  if (document.body.dataset.screen !== "review") return undefined;
  return CHART_SHORTCUTS[key] ?? (getEditForm() ? undefined : QUEUE_SHORTCUTS[key]);
}

function findShortcutElement(key) {
  return queryAll(`[data-shortcut="${CSS.escape(key)}"]`).find((element) => element.checkVisibility({ visibilityProperty: true }));
}

function activateElement(element, event) {
  if (element.matches(TEXT_INPUT_SELECTOR)) return element.focus();
  if (event.repeat && element.closest("#decision-bar")) return; // a held key decides only once
  if (element.matches("button")) activateButton(element, event);
  else element.click();
}
