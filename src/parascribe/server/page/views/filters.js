// Narrowing and ordering the grid. Each choice is part of the address.

import { useFolders } from "../data/queries.js";
import { address, go } from "../data/route.js";
import { html, Icon, number, STATES, useState } from "../ui.js";

const ORDERS = { "": "By name", doubt: "Most doubtful first", newest: "Newest first", oldest: "Oldest first" };

export function States({ here, counts, unsaved }) {
  const all = counts && Object.values(counts).reduce((sum, count) => sum + count, 0);
  const choices = [["", "All", all], ...Object.entries(STATES).map(([state, label]) => [state, label, counts && (counts[state] ?? 0)]), ["unsaved", "Unsaved", unsaved]];
  const isShown = ([state, , count]) => count || state === here.state || !["missing", "unsaved"].includes(state);
  return html`
    <nav class="states" aria-label="Filter by state">
      ${choices.filter(isShown).map(([state, label, count]) => html`
        <a key=${state} class=${state} href=${address({ ...here, state })} aria-current=${state === (here.state ?? "") ? "true" : null}>
          ${state in STATES && html`<${Icon} name=${state} />`}${label} <small>${count === undefined ? "" : number(count)}</small>
        </a>`)}
    </nav>`;
}

export function Filters({ source, here }) {
  const folders = useFolders(source), hasDates = source.name === "collection";
  const [isOpen, setOpen] = useState(Boolean(here.folder || here.since || here.until || here.order));
  const choose = name => ({ target }) => go({ ...here, [name]: target.value }, { replace: target.type === "date" });
  const date = (name, label) => html`
    <label>${label} <input type="date" max="9999-12-31" value=${here[name] ?? ""} onChange=${choose(name)} /></label>`;
  return html`
    <button class="narrow-only" aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)}>Filters</button>
    <div class="filters ${isOpen ? "open" : ""}">
      ${(folders.length > 0 || here.folder) && html`
        <select aria-label="Folder" value=${here.folder ?? ""} onChange=${choose("folder")}>
          <option value="">All folders</option>
          ${[...new Set([...folders, here.folder])].filter(Boolean).map(name => html`<option value=${name}>${name}</option>`)}
        </select>`}
      ${hasDates && [date("since", "From"), date("until", "To")]}
      ${!here.q && html`
        <select aria-label="Order" value=${here.order ?? ""} onChange=${choose("order")}>
          ${Object.entries(ORDERS).slice(0, hasDates ? 4 : 2).map(([order, label]) => html`<option value=${order}>${label}</option>`)}
        </select>`}
    </div>`;
}
