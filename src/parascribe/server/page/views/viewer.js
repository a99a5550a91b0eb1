// A picture, large. Zoomed in, it is a scrolling box, so keys, touch and dragging all move it.

import { keptImage, SIZES, useImage } from "../data/images.js";
import { hasModifier, html, Icon, isTyping, sentence, useEvent, useLayoutEffect, useRef, useState } from "../ui.js";

const MOST_ZOOM = 16, STEP = 1.6;

export function Viewer({ source, item, onSeen }) {
  const box = useRef(), fixed = useRef(), [zoom, setZoom] = useState(1);
  const large = useImage(source, item, SIZES.large), full = useImage(source, zoom > 1 && item, SIZES.zoomed);
  const url = full.url ?? large.url ?? keptImage(source, item, SIZES.tile);
  const problem = item.state === "missing" ? "The file is missing." : !url && large.problem && `The picture cannot be shown: ${large.problem}.`;
  useLayoutEffect(() => { if (url || problem) onSeen(); }, [Boolean(url || problem)]);

  /** The point under the pointer, or else the middle, stays where it is. */
  function zoomTo(wanted, pointer) {
    const { scrollLeft, scrollTop } = box.current, { left, top, width, height } = box.current.getBoundingClientRect();
    const [x, y] = pointer ? [pointer.clientX - left, pointer.clientY - top] : [width / 2, height / 2];
    const next = Math.max(1, Math.min(MOST_ZOOM, wanted));
    fixed.current = [(scrollLeft + x) * next / zoom - x, (scrollTop + y) * next / zoom - y];
    setZoom(next < 1.01 ? 1 : next);
  }
  useLayoutEffect(() => { if (fixed.current) box.current.scrollTo(...fixed.current); }, [zoom]);
  useEvent(document, "keydown", event => {
    const factor = { "+": STEP, "=": STEP, "-": 1 / STEP, 0: 0 }[event.key];
    if (factor !== undefined && !isTyping(event) && !hasModifier(event)) zoomTo(zoom * factor);
  });
  function onWheel(event) {
    if (!event.ctrlKey && document.documentElement.scrollHeight > innerHeight) return; // it scrolls the page
    event.preventDefault();
    zoomTo(zoom * 1.002 ** -event.deltaY, event);
  }
  const drag = event => event.buttons === 1 && event.pointerType === "mouse" && box.current.scrollBy(-event.movementX, -event.movementY);
  const button = (icon, label, to) => html`
    <button class="plain" aria-label=${label} title=${label} onClick=${() => zoomTo(to)}><${Icon} name=${icon} /></button>`;

  return html`
    <div class="viewer">
      <div ref=${box} class="stage ${zoom > 1 ? "zoomed" : ""}" role="group" aria-label="The picture" tabindex=${zoom > 1 ? 0 : null}
        onWheel=${onWheel} onPointerMove=${drag} onDblClick=${event => zoomTo(zoom > 1 ? 1 : 3, event)}
        onKeyDown=${event => zoom > 1 && event.key.startsWith("Arrow") && event.stopPropagation()}>
        ${problem ? html`<p class="blank"><${Icon} name="picture" />${sentence(problem)}</p>` : url && html`
          <img src=${url} alt=${item.alt_text || item.name} draggable=${false} style=${{ width: `${100 * zoom}%`, height: `${100 * zoom}%` }} />`}
      </div>
      ${url && html`<div class="zoom">${button("minus", "Zoom out", zoom / STEP)}${button("fit", "Fit", 1)}${button("plus", "Zoom in", zoom * STEP)}</div>`}
    </div>`;
}
