// Where pictures and their texts come from. Every source has the methods of `remote`.

import { store } from "../ui.js";
import { ask } from "./api.js";
import { dropped } from "./dropped.js";
import { status } from "./status.js";

const revision = store("");
status.follow(now => now.revision === revision.value || revision.set(now.revision));

const remote = name => ({
  name,
  revision,
  get place() { return status.value.place; },
  list: (filter, signal) => ask("POST", `${name}/list`, { json: filter, signal, seconds: 120 }),
  folders: () => ask("GET", `${name}/folders`),
  items: ids => ask("POST", `${name}/items`, { json: ids }),
  read: id => ask("GET", `${name}/item`, { query: { id } }),
  save: (id, fields, version) => ask("PUT", `${name}/item`, { query: { id }, json: { ...fields, version } }),
  undo: (id, version) => ask("POST", `${name}/undo`, { query: { id, version } }),
  picture: ({ id, look }, size, signal) => ask("GET", `${name}/picture`, { query: { id, size, look }, signal, seconds: 120 }),
  draft: (id, wishes) => ask("POST", `${name}/draft`, { query: { id, ...wishes }, seconds: 600 }),
  export: (ids, format) => ask("POST", `${name}/export`, { query: { format }, json: ids, seconds: 600 }),
});

export const sources = { collection: remote("collection"), documents: remote("documents"), dropped };
