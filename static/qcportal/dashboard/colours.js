// Colours for the canvas and Leaflet layers, which cannot use CSS custom properties.

export const ACCENT_COLOUR = "#1d5fd1";
export const PREVIEW_COLOUR = "#00875a";
export const MUTED_COLOUR = "#5d6b7a";
export const TRANSPARENT = "#0000";
export const MISSING_LEVEL = 6;
const TEXT_COLOUR = "#1b2530";
const DARK_LEVELS = [3, 4, 5];

const levelColourCache = [];

/** Return the colour that the stylesheet defines for a QC level, 0 to 6. */
export function getLevelColour(level) {
  return (levelColourCache[level] ??= getComputedStyle(document.body).getPropertyValue(`--level-${level}`));
}

/** Return a text colour that is legible on the colour of a QC level. */
export const getLevelTextColour = (level) => (DARK_LEVELS.includes(level) ? "#fff" : TEXT_COLOUR);
