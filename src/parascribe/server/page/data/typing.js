// What was typed and is not saved yet. It is written to localStorage at every key, so it outlasts
// the tab, and all tabs show the same. A save that cannot get through is sent again until it does.
//
// An entry has: fields, as typed; base, the version that they began from; sending, the fields that
// are to be saved; tried, those sent before without an answer; theirs, a text that is in the way;
// doubts, the model's doubtful sentences in a text that it rewrote; and problem.

import { store } from "../ui.js";
import { sources } from "./sources.js";
import { heartbeat, watchServer } from "./status.js";

const PREFIX = "parascribe typed 1 ";
const entries = new Map(), inFlight = new Map(), unstored = new Set();
export const typing = store(0); // rises with every change
export const saved = store(null); // the latest { source, item } that a save gave back

const prefixOf = source => `${PREFIX}${source.name} ${source.place} `;
const keyOf = (source, id) => prefixOf(source) + id;
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const changed = () => typing.set(typing.value + 1);

export const fieldsOf = ({ paragraph, alt_text, keywords, decorative = false }) => ({ paragraph, alt_text, keywords, decorative, keyword: "" });
export const entryFor = (source, id) => entries.get(keyOf(source, id));
export const isSaving = (source, id) => inFlight.has(keyOf(source, id));
export const isKept = (source, id) => !unstored.has(keyOf(source, id));
export const discard = (source, id) => put(keyOf(source, id), null);
export const unsavedIds = source => [...entries.keys()].filter(key => key.startsWith(prefixOf(source))).map(key => key.slice(prefixOf(source).length));

function load(key) {
  try {
    const stored = localStorage.getItem(key);
    if (stored) entries.set(key, JSON.parse(stored));
    else if (!unstored.has(key)) entries.delete(key);
  } catch { /* storage is turned off, which `put` will notice */ }
}

function put(key, entry) {
  if (entry) entries.set(key, entry);
  else entries.delete(key);
  unstored.delete(key);
  try {
    if (entry) localStorage.setItem(key, JSON.stringify(entry));
    else localStorage.removeItem(key);
  } catch {
    if (entry) unstored.add(key);
  }
  changed();
}

export function type(source, item, fields, more = {}) {
  const entry = { base: item.version, ...entryFor(source, item.id), ...more, fields };
  if (!entry.sending) delete entry.problem;
  const isAsSaved = same(fields, fieldsOf(item)) && !entry.sending && !entry.theirs;
  put(keyOf(source, item.id), isAsSaved ? null : entry);
}

/** Resolves to whether all that was typed is now saved. `over` is a text that it is to replace. */
export function save(source, item, over) {
  const entry = { base: item.version, fields: fieldsOf(item), ...entryFor(source, item.id) };
  if (over) Object.assign(entry, { base: over.version, theirs: null });
  if (entry.theirs) return Promise.resolve(false);
  const keyword = entry.fields.keyword.trim();
  const fields = { ...entry.fields, keywords: [...entry.fields.keywords, ...keyword ? [keyword] : []], keyword: "" };
  put(keyOf(source, item.id), { ...entry, fields, sending: fields, problem: "" });
  return send(source, item.id);
}

function send(source, id) {
  const key = keyOf(source, id);
  if (!inFlight.has(key)) {
    inFlight.set(key, deliver(source, id, key).finally(() => {
      inFlight.delete(key);
      changed();
    }));
    changed();
  }
  return inFlight.get(key);
}

async function deliver(source, id, key) {
  for (let entry; (entry = entries.get(key))?.sending;) {
    const { sending, base, tried = [] } = entry;
    const outcome = await source.save(id, sending, base).then(item => ({ item }), error => ({ error }));
    const { item, error } = outcome, now = entries.get(key);
    if (item) {
      saved.set({ source, item });
      const later = same(now?.sending, sending) ? null : now?.sending;
      put(key, !now || same(now.fields, sending) ? null : { fields: now.fields, base: item.version, sending: later, doubts: now.doubts });
      watchServer();
    } else if (!now) {
      return false;
    } else if (error.isPassing) {
      put(key, { ...now, problem: error.message, tried: [...tried.filter(each => !same(each, sending)), sending] });
      return false;
    } else if (error.status !== 409) {
      put(key, { ...now, sending: null, problem: error.message });
    } else if (now.base !== error.detail.version && tried.some(each => isHeldBy(error.detail, each))) {
      put(key, { ...now, base: error.detail.version }); // an earlier save did get through
    } else if (now.base === base) { // or else another tab has saved the same typing meanwhile
      put(key, { ...now, sending: null, problem: "", theirs: error.detail });
    }
  }
  return !entries.has(key);
}

const isHeldBy = (item, fields) => item.paragraph === fields.paragraph.trim()
  && (!fields.alt_text || item.alt_text === fields.alt_text.trim())
  && same(item.keywords.toSorted(), fields.keywords.toSorted());

try { Object.keys(localStorage).filter(key => key.startsWith(PREFIX)).forEach(load); } catch { /* as in load */ }

addEventListener("storage", ({ key }) => {
  if (!key?.startsWith(PREFIX)) return;
  load(key);
  changed();
  if (!entries.has(key)) watchServer();
});

addEventListener("beforeunload", event => unstored.size && event.preventDefault());

heartbeat.follow(() => {
  for (const source of Object.values(sources)) {
    for (const id of unsavedIds(source)) if (entryFor(source, id).sending) send(source, id);
  }
});
