// A grid that has only the tiles in and near the window, however long the list.

import { SIZES, useImage } from "../data/images.js";
import { useItems } from "../data/queries.js";
import { address } from "../data/route.js";
import { entryFor } from "../data/typing.js";
import { Badge, baseName, hasModifier, html, Icon, sentence, useEvent, useLayoutEffect, useRef, useState } from "../ui.js";

const GAP = 14, LEAST_WIDTH = 210, CAPTION_REMS = 4.4;
const TALLEST = 15_000_000; // pixels; Firefox draws nothing taller

function layoutFor(width, count) {
  const caption = CAPTION_REMS * parseFloat(getComputedStyle(document.documentElement).fontSize);
  for (let columns = Math.max(2, Math.floor((width + GAP) / (LEAST_WIDTH + GAP))); ; columns++) {
    const tile = (width + GAP) / columns - GAP, row = Math.round(tile * 0.75 + caption + GAP);
    if (count / columns * row < TALLEST || tile < 40) return { columns, tile, row };
  }
}

/** `start` is the picture that was open, to go back to. */
export function Grid({ source, here, ids, weak, selected, setSelected, start }) {
  const list = useRef(), anchor = useRef(0), wantsFocus = useRef(Boolean(start));
  const [view, setView] = useState({ width: 0, top: 0 });
  const [cursor, setCursor] = useState(() => !start ? 0 : ids.includes(start.id) ? ids.indexOf(start.id) : start.place);
  const { columns, tile, row } = layoutFor(view.width, ids.length), active = Math.min(cursor, ids.length - 1);
  const firstRow = Math.max(0, Math.floor(view.top / row) - 1), rows = Math.ceil(innerHeight / row) + 3;
  const first = Math.min(firstRow * columns, ids.length - 1), last = Math.min(ids.length, first + rows * columns) - 1;
  const itemOf = useItems(source, ids, first, last);

  function measure() {
    const { width, top } = list.current.getBoundingClientRect();
    setView(old => old.width === width && old.height === innerHeight && Math.abs(old.top + top) < 40 ? old : { width, top: -top, height: innerHeight });
  }
  useEvent(window, "scroll", measure, { passive: true });
  useEvent(window, "resize", measure);
  useLayoutEffect(() => { if (!start) scrollTo(0, 0); }, []);
  useLayoutEffect(measure, [ids.length, view.width]);
  useLayoutEffect(() => {
    const link = view.width && wantsFocus.current && list.current.querySelector("a[tabindex='0']");
    if (!link) return;
    link.focus({ preventScroll: true });
    link.scrollIntoView({ block: wantsFocus.current === "near" ? "nearest" : "center" });
    wantsFocus.current = false;
  });

  function toggle(index, isRange) {
    const next = new Set(selected), [from, to] = [anchor.current, index].sort((a, b) => a - b);
    if (isRange) for (const id of ids.slice(from, to + 1)) next.add(id);
    else if (!next.delete(ids[index])) next.add(ids[index]);
    anchor.current = index;
    setSelected(next);
  }

  function onKeyDown(event) {
    const page = columns * Math.max(1, rows - 4);
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[event.key];
    if (event.key === "a" && (event.ctrlKey || event.metaKey)) setSelected(new Set(ids));
    else if (hasModifier(event)) return;
    else if (event.key === " ") toggle(active, event.shiftKey);
    else if (event.key === "Escape") setSelected(new Set());
    else if (!step) return;
    else {
      wantsFocus.current = "near";
      setCursor(Math.max(0, Math.min(ids.length - 1, active + step)));
    }
    event.preventDefault();
  }

  // The tile with the focus stays, wherever it is scrolled to.
  const shown = Array.from({ length: view.width ? last - first + 1 : 0 }, (_, place) => first + place);
  if (view.width && active < first) shown.unshift(active);
  if (view.width && active > last) shown.push(active);
  return html`
    <ul class="grid ${selected.size ? "selecting" : ""}" ref=${list} aria-label="Pictures" onKeyDown=${onKeyDown}
      style=${{ height: Math.ceil(ids.length / columns) * row }}>
      ${shown.map(index => html`
        <li key=${ids[index]} class="tile ${selected.has(ids[index]) ? "selected" : ""}" aria-posinset=${index + 1} aria-setsize=${ids.length}
          style=${{ width: tile, height: row - GAP, left: index % columns * (tile + GAP), top: Math.floor(index / columns) * row }}
          onfocusin=${() => setCursor(index)}>
          <${Tile} source=${source} id=${ids[index]} item=${itemOf(ids[index])} href=${address({ ...here, id: ids[index] })}
            isActive=${index === active} isWeak=${weak.has(ids[index])} isSelected=${selected.has(ids[index])}
            toggle=${event => toggle(index, event.shiftKey)} />
        </li>`)}
    </ul>`;
}

function Tile({ source, id, item, href, isActive, isWeak, isSelected, toggle }) {
  const { url, problem } = useImage(source, item, SIZES.tile), typed = entryFor(source, id)?.fields;
  const { paragraph, alt_text, decorative } = typed ?? item ?? {};
  const name = item ? baseName(item.name) : item === null ? "No longer there" : "Loading";
  const own = paragraph || (!decorative && alt_text);
  const text = own || (decorative ? "Decorative." : item?.note ? sentence(item.note) : item?.state === "doubtful" ? "The model is unsure what this shows." : "");
  return html`
    <a href=${href} tabindex=${isActive ? 0 : -1} class=${isWeak ? "weak" : ""}>
      <span class="frame">
        ${url ? html`<img src=${url} alt="" draggable=${false} />` : (problem || item?.state === "missing") && html`<${Icon} name="picture" />`}
      </span>
      <span class=${item === undefined ? "unseen" : "title"}><b title=${item?.name}>${name}</b>${item && html`<${Badge} state=${item.state} />`}</span>
      <span class="flags">
        ${typed && html`<span class="badge unsaved">Unsaved</span>`}
        ${isWeak && html`<span class="badge">Weak match</span>`}
        ${isSelected && html`<span class="unseen">Selected</span>`}
      </span>
      <span class="words ${own ? "" : "remark"}">${text}</span>
    </a>
    <input type="checkbox" tabindex="-1" aria-label="Select ${name}" checked=${isSelected} onClick=${toggle} />`;
}
