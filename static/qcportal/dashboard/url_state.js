// Reading and writing the URL's query string, which holds the view state. url_state.py defines
// the parameters. Nothing here refreshes a panel; navigation.js does.
import { config } from "./config.js";

export const readUrlState = () => Object.fromEntries(new URLSearchParams(location.search));

export const toIsoString = (time) => new Date(time).toISOString();

/** Return the YYYY-MM-DD dates in a parameter such as "2024-01-01..2024-01-31", or undefined. */
export const readUrlDates = (parameter) => readUrlState()[parameter]?.match(/[\d-]{10}/g) ?? undefined;

/**
 * Apply `changes` to the query string. A null, undefined or default value removes its parameter.
 * With `replace`, overwrite the current history entry instead of adding one.
 */
export function writeUrlState(changes, { replace = false } = {}) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === undefined || String(value) === config.url_defaults[name]) query.delete(name);
    else query.set(name, value);
  }
  if (`?${query}` === location.search) return;
  if (replace) history.replaceState(null, "", `?${query}`);
  else history.pushState(null, "", `?${query}`);
}
