// One source's pictures: as a grid with its filters, or one at a time in the editor.

import { useListing } from "../data/queries.js";
import { go } from "../data/route.js";
import { typing, unsavedIds } from "../data/typing.js";
import { counted, html, Icon, number, sentence, STATES, useLayoutEffect, useMemo, useRef, useState, useStore } from "../ui.js";
import { ChooseFiles } from "./dropping.js";
import { Editor } from "./editor.js";
import { Filters, States } from "./filters.js";
import { Grid } from "./grid.js";
import { Selection } from "./selection.js";

export function Browse({ source, here, server, title }) {
  const { q, folder, since, until, order, id } = here, state = here.state in STATES ? here.state : undefined;
  const filter = { q, state, folder, since, until, order }, key = JSON.stringify([filter, here.state]);
  const { listing, problem } = useListing(source, filter, Boolean(id && (state || q || order === "doubt")));
  const [selected, setSelected] = useState(new Set()), lastOpen = useRef(), steadyUnsaved = useRef();
  useStore(typing);
  const unsaved = unsavedIds(source);
  if (!id || !steadyUnsaved.current) steadyUnsaved.current = unsaved;
  const ids = here.state === "unsaved" ? steadyUnsaved.current : listing?.ids;
  const weak = useMemo(() => new Set(listing?.weak), [listing?.weak]);
  useLayoutEffect(() => { setSelected(new Set()); }, [key]);
  useLayoutEffect(() => { if (!id) document.title = [q, server.name || title, "parascribe"].filter(Boolean).join(" – "); }, [id, q]);

  if (id) {
    lastOpen.current = { key, id, place: Math.max(0, ids?.indexOf(id) ?? 0) };
    return html`<${Editor} source=${source} here=${here} ids=${ids ?? []} counts=${listing?.counts} />`;
  }
  const isDropped = source.name === "dropped", isFiltered = Boolean(here.state || folder || since || until);
  const hasPictures = isFiltered || Object.values(listing?.counts ?? {}).some(Boolean);
  const heading = q ? `“${q}”` : source.name === "collection" && server.name || title;
  return html`
    <main class="browse">
      <div class="bar">
        <h1>${heading}</h1>
        <p role="status">${!ids ? problem ? "" : q ? "Searching…" : "Loading…" : hasPictures || q ? summary(ids, weak, q, listing?.is_cut, server) : ""}</p>
        ${isDropped && hasPictures && html`<${ChooseFiles} />`}
        ${ids?.length > 0 && html`<${Selection} source=${source} ids=${ids} weak=${weak} selected=${selected} setSelected=${setSelected} unsaved=${unsaved} />`}
      </div>
      ${(hasPictures || !listing) && html`
        <div class="bar">
          <${States} here=${here} counts=${listing?.counts} unsaved=${unsaved.length} />
          ${!isDropped && html`<${Filters} source=${source} here=${here} />`}
        </div>`}
      ${problem && !ids && html`<div class="blank"><p class="bad" role="alert">${sentence(problem.message)}</p></div>`}
      ${ids?.length === 0 && html`<${Nothing} source=${source} here=${here} server=${server} isFiltered=${isFiltered} />`}
      ${ids?.length > 0 && html`
        <${Grid} key=${key} source=${source} here=${here} ids=${ids} weak=${weak} selected=${selected} setSelected=${setSelected}
          start=${lastOpen.current?.key === key ? lastOpen.current : null} />`}
    </main>`;
}

function summary(ids, weak, q, isCut, { to_index, is_scanning }) {
  if (!q) return counted(ids.length, "picture");
  const good = ids.length - weak.size, partly = to_index || is_scanning ? ". Not every picture is indexed yet." : "";
  if (!ids.length) return `No matches${partly}`;
  if (!good) return `Nothing fits. These ${number(weak.size)} are only the nearest${partly}`;
  if (isCut) return `The best ${number(good)} of more matches. Narrow the search to see the rest${partly}`;
  return `${counted(good, "match", "matches")}${weak.size ? `, then ${number(weak.size)} that ${weak.size > 1 ? "are" : "is"} only near` : ""}${partly}`;
}

function Nothing({ source, here, server, isFiltered }) {
  const say = (heading, text, action) => html`
    <div class="blank"><${Icon} name="picture" /><h2>${heading}</h2><p>${text}</p>${action}</div>`;
  if (isFiltered) {
    const heading = { draft: "No drafts are left here", doubtful: "Nothing doubtful is left here", unsaved: "Everything is saved" }[here.state];
    return say(heading ?? "No pictures here", "", html`<button onClick=${() => go({ view: here.view, q: here.q })}>Clear the filters</button>`);
  }
  if (here.q) return say("Nothing was found", "Try other words.");
  if (source.name === "dropped") {
    return say("Drop or paste pictures to describe them", "They stay in this browser until you remove them. The server keeps none.", html`<${ChooseFiles} isMain />`);
  }
  if (server.is_scanning) return say("Looking for pictures…", "");
  if (source.name === "documents") return say("No alt text is missing", "");
  if (!server.folder) return say("Search the index", "Describe a picture in a few words or a whole paragraph.");
  return say("This folder has no pictures", "Those that you put there will appear by themselves.");
}
