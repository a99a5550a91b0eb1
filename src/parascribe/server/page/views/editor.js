// One picture beside its text, with the way to the others in the list.

import { loadImage, SIZES } from "../data/images.js";
import { glance, useItem } from "../data/queries.js";
import { address, go } from "../data/route.js";
import { discard, entryFor } from "../data/typing.js";
import { baseName, hasModifier, html, Icon, isTyping, number, sentence, STATES, useEffect, useEvent, useLayoutEffect, useRef } from "../ui.js";
import { Panel } from "./panel.js";
import { Viewer } from "./viewer.js";

export function Editor({ source, here, ids, counts }) {
  const { id } = here, { item, problem } = useItem(source, id), main = useRef(), seen = useRef({});
  const place = ids.indexOf(id), previous = ids[place - 1], next = ids[place + 1];
  const left = counts && (counts.empty ?? 0) + (counts.draft ?? 0) + (counts.doubtful ?? 0);
  const open = other => go({ ...here, id: other });

  useLayoutEffect(() => {
    scrollTo(0, 0);
    // On the way by Enter on "Next picture", another Enter must not accept a draft.
    if (!document.activeElement?.matches(".steps button:enabled:focus-visible")) main.current.focus({ preventScroll: true });
  }, [id]);
  useLayoutEffect(() => { if (item) document.title = `${baseName(item.name)} – parascribe`; }, [item?.name]);
  useEffect(() => {
    if (next) glance(source, [next]).then(([coming]) => loadImage(source, coming, SIZES.large)).catch(() => {});
  }, [next]);
  useEvent(document, "keydown", event => {
    if (hasModifier(event) || event.isComposing) return;
    if (event.key === "Escape" && isTyping(event)) main.current.focus({ preventScroll: true });
    else if (isTyping(event)) return;
    else if (event.key === "Escape") open("");
    else if (event.key === "ArrowLeft" && previous) open(previous);
    else if (event.key === "ArrowRight" && next) open(next);
  });

  const step = (other, icon, label) => html`
    <button class="plain" aria-label=${label} title=${label} disabled=${!other} onClick=${() => open(other)}><${Icon} name=${icon} /></button>`;
  const typed = entryFor(source, id)?.fields;
  return html`
    <main class="editor" ref=${main} tabindex="-1" aria-label=${item?.name ?? "Picture"}>
      <nav class="steps" aria-label="Pictures">
        <a class="button plain" href=${address({ ...here, id: "" })}><${Icon} name="back" />${here.q ? "Results" : "Grid"}</a>
        <span>${left > 0 && !here.q && `${number(left)} left to review`}</span>
        ${step(previous, "left", "Previous picture")}
        <span class="place">${place >= 0 && `${number(place + 1)} of ${number(ids.length)}`}</span>
        ${step(next, "right", "Next picture")}
      </nav>
      <p class="unseen" role="status">${item && `${baseName(item.name)}, ${STATES[item.state]}. ${item.paragraph || item.alt_text}`}</p>
      ${item && html`
        <${Viewer} key="viewer ${id}" source=${source} item=${item} onSeen=${() => { seen.current = { id, at: performance.now() }; }} />
        <${Panel} key="panel ${id}" source=${source} item=${item} here=${here} goOn=${() => open(next ?? "")}
          seenFor=${() => seen.current.id === id ? performance.now() - seen.current.at : 0} />`}
      ${!item && html`
        <div class="blank">
          <p role="status">${problem && sentence(problem.message)}</p>
          ${problem?.status === 404 && typed && html`
            <p>You had typed this for it:</p>
            <blockquote>${typed.paragraph || typed.alt_text}</blockquote>
            <button onClick=${() => discard(source, id)}>Discard it</button>`}
        </div>`}
    </main>`;
}
