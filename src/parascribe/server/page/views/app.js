// The frame: the header, what the server is doing, and the view that the address names.

import { droppedCount } from "../data/dropped.js";
import { address, go, route } from "../data/route.js";
import { sources } from "../data/sources.js";
import { link, status } from "../data/status.js";
import { hasModifier, html, Icon, isTyping, number, sentence, useEvent, useLayoutEffect, useRef, useStore } from "../ui.js";
import { Activity } from "./activity.js";
import { Browse } from "./browse.js";
import { DropTarget } from "./dropping.js";
import { Help } from "./help.js";
import { Unlock } from "./unlock.js";

export function App() {
  const server = useStore(status), { state, problem } = useStore(link), here = useStore(route);
  const dropped = useStore(droppedCount);
  if (state === "locked") return html`<${Unlock} />`;
  if (!server) return html`<main class="blank"><p role="status">${problem ? sentence(problem) : "Opening…"}</p></main>`;
  const tabs = [
    server.search && ["collection", server.folder ? "Collection" : "Search", server.pictures],
    (server.documents || (here.view === "documents" && server.is_scanning)) && ["documents", "Documents", server.in_documents],
    ["dropped", "Dropped", dropped],
  ].filter(Boolean);
  const [view, title] = tabs.find(([name]) => name === here.view) ?? tabs.find(([name, , count]) => name !== "dropped" && count) ?? tabs[0];
  return html`
    <header class="top">
      <a class="brand" href="#/" aria-label="parascribe"><span aria-hidden="true">¶</span><b>parascribe</b></a>
      <nav aria-label="Views">
        ${tabs.map(([name, label, count]) => html`
          <a href=${address({ view: name })} aria-current=${name === view ? "page" : null}>
            ${label}${count > 0 && html` <small>${number(count)}</small>`}
          </a>`)}
      </nav>
      ${server.search && html`<${SearchBox} here=${view === "collection" ? here : {}} />`}
      <${Help} />
    </header>
    <${Activity} server=${server} isQuiet=${Boolean(here.id)} />
    <${Browse} key=${view + server.place} source=${sources[view]} here=${view === here.view ? here : { view }} server=${server} title=${title} />
    <${DropTarget} />`;
}

function SearchBox({ here }) {
  const box = useRef();
  useLayoutEffect(() => { box.current.value = here.q ?? ""; }, [here.q]);
  useEvent(document, "keydown", event => {
    if (event.key !== "/" || isTyping(event) || hasModifier(event)) return;
    event.preventDefault();
    box.current.select();
  });
  function search(event) {
    event.preventDefault();
    go({ ...here, view: "collection", q: box.current.value.trim(), id: "", state: "" });
  }
  function intoResults(event) {
    if (event.key !== "ArrowDown") return;
    event.preventDefault();
    document.querySelector(".tile a[tabindex='0']")?.focus();
  }
  return html`
    <form class="search" role="search" onSubmit=${search}>
      <${Icon} name="search" />
      <input ref=${box} type="search" aria-label="Search" placeholder="Describe a picture, or type a name"
        onInput=${event => here.q && !event.target.value && search(event)} onKeyDown=${intoResults} />
    </form>`;
}
