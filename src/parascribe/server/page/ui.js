// Preact, and the few things that every view needs.

import { useLayoutEffect, useReducer } from "./vendor/hooks.js";
import htm from "./vendor/htm.js";
import { h } from "./vendor/preact.js";

export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "./vendor/hooks.js";
export { render } from "./vendor/preact.js";
export const html = htm.bind(h);

/** A value that views and other code can follow. */
export function store(value) {
  const listeners = new Set();
  const self = {
    value,
    set(next) {
      self.value = next;
      for (const listener of [...listeners]) listener(next);
    },
    follow(listener) {
      listeners.add(listener);
      return () => listeners.delete(listener);
    },
  };
  return self;
}

export function useStore(followed) {
  const [, redraw] = useReducer(count => count + 1, 0);
  useLayoutEffect(() => followed.follow(redraw), [followed]);
  return followed.value;
}

export function useEvent(target, name, listener, options) {
  useLayoutEffect(() => {
    target.addEventListener(name, listener, options);
    return () => target.removeEventListener(name, listener, options);
  });
}

export const isTyping = event => Boolean(event.target.matches?.("textarea, select, input:not([type=checkbox])"));
export const hasModifier = event => event.ctrlKey || event.metaKey || event.altKey;
export const number = count => count.toLocaleString("en");
export const counted = (count, noun, nouns = `${noun}s`) => `${number(count)} ${count === 1 ? noun : nouns}`;
export const sentence = text => text.replace(/^[a-z](?![^ ]*[./\\:])/, first => first.toUpperCase()).replace(/([^.])$/, "$1.");
export const baseName = name => name.slice(name.lastIndexOf("/") + 1);
/** Only to show it: the server decides where the first sentence ends when the text is saved. */
export const firstSentence = text => text.trim().match(/^.*?(?:(?<!\b(?:[A-Z]|Mrs?|Ms|Dr|St|Mt|ca?))[.!?]["”]?(?=\s)|。|$)/s)[0];
export const STATES = { empty: "No text", draft: "Draft", doubtful: "Doubtful", reviewed: "Reviewed", missing: "File missing" };

const ICONS = {
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l5 5",
  left: "M15 5l-7 7 7 7",
  right: "M9 5l7 7-7 7",
  back: "M11 5l-7 7 7 7M4 12h16",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  fit: "M4 9V4h5M20 9V4h-5M4 15v5h5M20 15v5h-5",
  close: "M6 6l12 12M18 6L6 18",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  picture: "M4 5h16v14H4zM4 16l5-5 4 4 2-2 5 5M15.5 9h.01",
  help: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM9.5 9.5a2.5 2.5 0 1 1 3.5 2.3c-.7.4-1 .9-1 1.7M12 17h.01",
  empty: "M6 12h12",
  draft: "M5 19l1-4L16 5l3 3L9 18z",
  doubtful: "M12 4L3 20h18zM12 10v4M12 17h.01",
  reviewed: "M5 13l4 4L19 7",
  missing: "M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16zM6 6l12 12",
};

export const Icon = ({ name }) => html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${ICONS[name]} /></svg>`;
export const Badge = ({ state }) => html`<span class="badge ${state}"><${Icon} name=${state} />${STATES[state]}</span>`;
export const Key = ({ children }) => html`<kbd aria-hidden="true" data-key=${children} />`;
