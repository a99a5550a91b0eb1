// Pictures that were dropped on the page. They stay in this browser: the server keeps none.

import { firstSentence, STATES, store } from "../ui.js";
import { ask, Refusal } from "./api.js";
import { heartbeat } from "./status.js";

const MAX_BYTES = 50_000_000;
const revision = store(0), otherTabs = new BroadcastChannel("parascribe dropped");
export const droppedCount = store(0);

const done = request => new Promise((resolve, reject) => {
  request.onsuccess = request.oncomplete = () => resolve(request.result);
  request.onerror = request.onabort = () => reject(new Refusal(`this browser cannot store it (${request.error?.name})`, 400));
});

let opening;
async function table(name, mode) {
  opening ??= done(Object.assign(indexedDB.open("parascribe", 1), {
    onupgradeneeded({ target: { result } }) {
      result.createObjectStore("texts", { keyPath: "id" });
      result.createObjectStore("files"); // by [id, 0], and its previews by [id, size]
    },
  }));
  return (await opening).transaction(["texts", "files"], mode).objectStore(name);
}
const all = async () => done((await table("texts")).getAll());
const file = async (id, size = 0) => done((await table("files")).get([id, size]));

async function recount() {
  droppedCount.set(await done((await table("texts")).count()));
  revision.set(revision.value + 1);
}
otherTabs.onmessage = recount;
recount().catch(() => {}); // adding a picture will say why

/** One transaction, so that two tabs cannot overwrite each other. */
async function write(change) {
  const texts = await table("texts", "readwrite"), committed = done(texts.transaction);
  const [result] = await Promise.all([change(texts, texts.transaction.objectStore("files")), committed]);
  otherTabs.postMessage(null);
  await recount();
  return result;
}

async function recordIn(texts, id) {
  const record = await done(texts.get(id));
  if (!record) throw new Refusal("no such picture", 404);
  return record;
}

const update = (id, change) => write(async texts => {
  const record = await recordIn(texts, id);
  change(record);
  texts.put(record);
  return itemOf(record);
});

function itemOf({ id, name, draft, saves, problem }) {
  const own = saves.at(-1), isDoubtful = draft?.unsure || draft?.sentences.some(each => each.doubtful);
  return {
    paragraph: "", alt_text: "", keywords: [], sentences: [], author: "", text: "",
    ...draft,
    ...own && { ...own, sentences: [], author: "person" },
    id, name, path: name, look: "", note: problem ?? "", is_editable: true, can_undo: Boolean(own),
    version: own ? JSON.stringify(own) : "",
    state: own ? "reviewed" : isDoubtful ? "doubtful" : draft ? "draft" : "empty",
  };
}

function checkVersion(record, version) {
  if (itemOf(record).version !== version) throw new Refusal("it was changed in another tab", 409, itemOf(record));
}

const describe = async (id, query) => ask("POST", "describe", { query, body: await file(id), seconds: 600 });

let isDescribing = false;
async function describeTheRest() {
  if (isDescribing || !droppedCount.value) return;
  isDescribing = true;
  try {
    for (let next; (next = (await all()).find(record => !record.draft && !record.problem));) {
      const outcome = await describe(next.id).then(draft => ({ draft }), error => {
        if (error.isPassing && error.status !== 500) throw error;
        return { problem: error.message };
      });
      await update(next.id, record => Object.assign(record, outcome));
    }
  } catch { /* it is tried again at the server's next answer */ }
  isDescribing = false;
}
heartbeat.follow(describeTheRest);

export const dropped = {
  name: "dropped",
  place: "",
  revision,

  async add(pictures) {
    const batch = `${Date.now().toString(36)}${Math.random().toString(36).slice(2, 6)}`;
    const ids = await write((texts, files) => pictures.map((picture, place) => {
      const id = batch + place.toString(36).padStart(4, "0"), fits = picture.size <= MAX_BYTES;
      texts.put({ id, name: picture.name, saves: [], problem: fits ? "" : "it is over the limit of 50 MB" });
      if (fits) files.put(picture, [id, 0]);
      return id;
    }));
    describeTheRest();
    return ids;
  },

  remove: ids => write((texts, files) => ids.forEach(id => {
    texts.delete(id);
    files.delete(IDBKeyRange.bound([id, 0], [id, Infinity]));
  })),

  async list({ state }) {
    const items = (await all()).map(itemOf), having = wanted => items.filter(item => item.state === wanted);
    const counts = Object.fromEntries(Object.keys(STATES).map(each => [each, having(each).length]));
    return { ids: (state ? having(state) : items).map(item => item.id), counts, weak: [] };
  },

  folders: async () => [],
  items: async ids => (await all()).filter(record => ids.includes(record.id)).map(itemOf),
  read: async id => itemOf(await recordIn(await table("texts"), id)),
  draft: describe,

  save: (id, { paragraph, alt_text, keywords }, version) => update(id, record => {
    const own = { paragraph, alt_text: alt_text.trim() || firstSentence(paragraph), keywords };
    if (itemOf(record).version === JSON.stringify(own)) return;
    checkVersion(record, version);
    record.saves.push(own);
  }),

  undo: (id, version) => update(id, record => {
    checkVersion(record, version);
    record.saves.pop();
  }),

  /** The server decodes it, since browsers cannot show HEIC, TIFF or RAW, and turn some wrongly. */
  async picture({ id }, size, signal) {
    const kept = await file(id, size);
    if (kept) return kept;
    const preview = await ask("POST", "preview", { query: { size }, body: await file(id), signal, seconds: 120 });
    if (await file(id)) (await table("files", "readwrite")).put(preview, [id, size]);
    return preview;
  },

  async export(ids, format) {
    const entries = (await this.items(ids)).map(item => ({ ...item, image: item.name }));
    return ask("POST", "export", { query: { format }, json: entries });
  },
};
