// Answers that views keep up to date as their source changes.

import { useEffect, useRef, useState } from "../ui.js";
import { link } from "./status.js";
import { saved } from "./typing.js";

/**
 * Asks at once when `key` changes, and again, at a pace that a slow answer can bear, when the
 * source does. An answer to an earlier key is never shown.
 */
function useLive(source, key, question, leastPause = 0) {
  const [held, setHeld] = useState({}), latest = useRef();
  latest.current = question;
  useEffect(() => {
    const stop = new AbortController();
    let answer, timer, isBusy = false, isDue = false, saves = 0;
    async function refresh() {
      isDue = isBusy;
      if (isBusy) return;
      isBusy = true;
      const started = performance.now(), savesBefore = saves;
      let problem;
      try {
        const next = await latest.current(stop.signal, answer);
        if (saves === savesBefore || !answer) answer = next; // else it may be older than the save
      } catch (error) {
        problem = error;
      }
      if (stop.signal.aborted) return;
      if (saves === savesBefore || problem) setHeld({ key, answer, problem, at: started });
      timer = setTimeout(() => {
        isBusy = false;
        if (isDue || saves !== savesBefore || (problem?.isPassing && link.value.state === "up")) refresh();
      }, Math.max(problem ? 1000 : leastPause, Math.min(5000, 4 * (performance.now() - started))));
    }
    refresh();
    const ends = [source.revision.follow(refresh), link.follow(refresh), saved.follow(() => saves++)];
    return () => {
      stop.abort();
      clearTimeout(timer);
      for (const end of ends) end();
    };
  }, [source, key]);
  return held.key === key ? held : {};
}

/** `isSteady` keeps pictures in their places although they no longer pass the filter. */
export function useListing(source, filter, isSteady) {
  const key = JSON.stringify([source.name, filter]), steady = useRef({});
  const { answer, problem } = useLive(source, key, async (signal, last) => {
    const next = await source.list({ ...filter, known: last?.mark }, signal);
    return { ...next, ids: next.ids ?? last.ids };
  }, filter.q ? 3000 : 0);
  if (answer && !(isSteady && steady.current.key === key && steady.current.ids.length)) steady.current = { key, ids: answer.ids };
  return { listing: answer && { ...answer, ids: steady.current.ids }, problem };
}

export function useFolders(source) {
  return useLive(source, source.name, source.folders, 5000).answer ?? [];
}

const PAGE = 60, MOST_KNOWN = 5000;
const known = new Map(); // items as they were last seen, to show at once; null if one is gone
const keyOf = (source, id) => `${source.name} ${source.place} ${id}`;
saved.follow(({ source, item }) => known.set(keyOf(source, item.id), item));

export async function glance(source, ids) {
  const items = await source.items(ids);
  if (known.size > MOST_KNOWN) known.clear();
  for (const id of ids) known.set(keyOf(source, id), null);
  for (const item of items) known.set(keyOf(source, item.id), item);
  return items;
}

/** Gives the item for an id from `first` to `last` of a list. They are asked for in whole pages. */
export function useItems(source, ids, first, last) {
  const wanted = ids.slice(first - first % PAGE, last - last % PAGE + PAGE);
  useLive(source, JSON.stringify(wanted), async signal => {
    await new Promise(resolve => setTimeout(resolve, known.size && 30)); // not each page that flies by
    if (!signal.aborted) await glance(source, wanted);
  });
  return id => known.get(keyOf(source, id));
}

export function useItem(source, id) {
  const key = keyOf(source, id), { answer, problem, at = 0 } = useLive(source, key, () => source.read(id));
  const [own, setOwn] = useState(null);
  useEffect(() => saved.follow(last => {
    if (last.source === source && last.item.id === id) setOwn({ item: last.item, at: performance.now() });
  }), [key]);
  if (problem?.status === 404) return { problem };
  const item = own?.item.id === id && own.at > at ? own.item : answer ?? known.get(key);
  if (item) known.set(key, item);
  return { item, problem };
}
