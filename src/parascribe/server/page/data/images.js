// Pictures as object URLs, since an <img> cannot send the token.

import { useEffect, useState, useStore } from "../ui.js";
import { link } from "./status.js";

export const SIZES = { tile: 420, large: 1600, zoomed: 6000 };
const MOST_KEPT = 400, MOST_AT_ONCE = 4; // a browser has six connections, and saves need one
const kept = new Map(), waiting = [];
let running = 0;

const keyOf = (source, item, size) => [source.name, source.place, item.id, item.look, size].join(" ");
export const keptImage = (source, item, size) => kept.get(keyOf(source, item, size));

export async function loadImage(source, item, size, signal) {
  const key = keyOf(source, item, size);
  if (!kept.has(key)) {
    if (running >= MOST_AT_ONCE && size === SIZES.tile) await new Promise(resolve => waiting.push(resolve));
    running++;
    try {
      signal?.throwIfAborted(); // it was scrolled away
      const blob = await source.picture(item, size, signal);
      if (!kept.has(key)) kept.set(key, URL.createObjectURL(blob));
    } finally {
      if (--running < MOST_AT_ONCE) waiting.shift()?.();
    }
  }
  const url = kept.get(key);
  kept.delete(key);
  kept.set(key, url);
  if (kept.size > MOST_KEPT) {
    const [oldest, stale] = kept.entries().next().value;
    kept.delete(oldest);
    URL.revokeObjectURL(stale);
  }
  return url;
}

/** { url } or { problem }, or neither while it loads. */
export function useImage(source, item, size) {
  const key = item && item.state !== "missing" && keyOf(source, item, size);
  const [failure, setFailure] = useState(null), { state } = useStore(link);
  useEffect(() => {
    if (!key) return;
    const stop = new AbortController();
    loadImage(source, item, size, stop.signal).then(
      () => setFailure({}),
      error => stop.signal.aborted || setFailure({ key, problem: error.message }),
    );
    return () => stop.abort();
  }, [key, state]);
  return { url: kept.get(key), problem: key && failure?.key === key ? failure.problem : "" };
}
