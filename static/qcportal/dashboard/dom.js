// DOM shorthands.

/** Delay between the last keystroke in a text field and the request that it triggers. */
export const TYPING_DEBOUNCE_MS = 250;

export const queryOne = (selector) => document.querySelector(selector);
export const queryAll = (selector) => [...document.querySelectorAll(selector)];

/** Create an element. String children become text nodes, so they are never parsed as HTML. */
export function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** Return whether the element's space-separated `data-visible-for` attribute lists `value`. */
export const isVisibleFor = (element, value) => element.dataset.visibleFor.split(" ").includes(value);
