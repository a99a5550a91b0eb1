// The editor's fields.

import { html, Icon, Key, useState } from "../ui.js";

const ALT_TEXT_CHARACTERS = 250;

function Copy({ text, what }) {
  const [outcome, setOutcome] = useState({});
  async function copy({ currentTarget: button }) {
    try {
      if (navigator.clipboard) await navigator.clipboard.writeText(text);
      else { // which plain HTTP on a network does not have
        button.closest(".field").querySelector("textarea").select();
        if (!document.execCommand("copy")) throw new Error();
        button.focus();
      }
      setOutcome({ text, said: "Copied" });
    } catch {
      setOutcome({ text, said: "The browser refused" });
    }
  }
  return html`
    <small role="status">${outcome.text === text && outcome.said}</small>
    <button class="link" aria-label="Copy the ${what}" disabled=${!text} onClick=${copy}>Copy</button>`;
}

/** A text area over a copy of its text, which gives it its height and shows the marks. */
function Area({ id, value, marked = [], onInput, ...rest }) {
  let parts = [value];
  for (const text of marked) {
    parts = parts.flatMap(part => {
      const at = typeof part === "string" ? part.indexOf(text) : -1;
      return at < 0 ? [part] : [part.slice(0, at), html`<mark>${text}</mark>`, part.slice(at + text.length)];
    });
  }
  return html`
    <div class="area">
      <div aria-hidden="true" dir="auto">${parts}${" "}</div>
      <textarea id=${id} rows="1" dir="auto" value=${value} onInput=${event => onInput(event.target.value)} ...${rest} />
    </div>`;
}

export function Paragraph({ value, doubts, drop, ...rest }) {
  return html`
    <div class="field paragraph">
      <div class="label"><label for="paragraph">Paragraph</label><${Copy} text=${value} what="paragraph" /></div>
      <${Area} id="paragraph" value=${value} marked=${doubts.map(doubt => doubt.text)} aria-describedby="doubts" ...${rest} />
      <div id="doubts">
        ${doubts.map((doubt, place) => html`
          <div class="doubt">
            <${Icon} name="doubtful" />
            <p>
              <q>${doubt.text}</q>${" "}
              <span>The model ${doubt.confidence === null ? "doubts" : `is only ${Math.round(100 * doubt.confidence)}% sure`} that the picture shows this.</span>
            </p>
            <button aria-label="Drop “${doubt.text}”" aria-keyshortcuts=${place ? null : "D"} onClick=${event => event.detail > 1 || drop(doubt)}>
              Drop${!place && html`<${Key}>D<//>`}
            </button>
          </div>`)}
      </div>
    </div>`;
}

/** `implied` stands in for an empty one, except while a person has just emptied it. */
export function AltText({ value: own, implied, onInput, ...rest }) {
  const [isEmptied, setEmptied] = useState(false);
  const value = own || (isEmptied ? "" : implied), length = [...value].length;
  function typed(text) {
    setEmptied(!text);
    onInput(text);
  }
  return html`
    <div class="field">
      <div class="label">
        <label for="alt">Alt text</label>
        ${length > 0.8 * ALT_TEXT_CHARACTERS && html`<small class=${length > ALT_TEXT_CHARACTERS ? "bad" : ""}>${length} of ${ALT_TEXT_CHARACTERS}</small>`}
        <${Copy} text=${value} what="alt text" />
      </div>
      <${Area} id="alt" value=${value} onInput=${typed} onBlur=${() => setEmptied(false)} ...${rest} />
    </div>`;
}

/** `keyword` is the one that is being typed. */
export function Keywords({ keywords, keyword, readOnly, onChange }) {
  function add(typed, rest = "") {
    const next = [...keywords];
    for (const word of typed.map(each => each.trim())) {
      if (word && !next.some(other => other.toLowerCase() === word.toLowerCase())) next.push(word);
    }
    onChange({ keywords: next, keyword: rest });
  }
  function onInput({ target }) {
    const parts = target.value.split(/[,;]/);
    add(parts.slice(0, -1), parts.length > 1 ? parts.at(-1).trimStart() : parts[0]);
  }
  function onKeyDown(event) {
    if (event.key === "Enter" && !event.isComposing && !event.ctrlKey && !event.metaKey) add([keyword]);
    if (event.key === "Backspace" && !keyword && !event.repeat) onChange({ keywords: keywords.slice(0, -1) });
  }
  function remove(word, { currentTarget, detail }) {
    if (detail > 1) return; // the next keyword has slid under the pointer
    if (!detail) currentTarget.closest(".keywords").querySelector("input").focus();
    onChange({ keywords: keywords.filter(other => other !== word) });
  }
  return html`
    <div class="field">
      <div class="label"><label for="keyword">Keywords</label></div>
      <div class="keywords">
        ${keywords.map(word => html`
          <span key=${word}>${word}${!readOnly && html`
            <button class="plain" aria-label="Remove ${word}" onClick=${event => remove(word, event)}><${Icon} name="close" /></button>`}
          </span>`)}
        <input id="keyword" value=${keyword} placeholder=${readOnly ? "" : "Add a keyword"} disabled=${readOnly} autocomplete="off" onInput=${onInput} onKeyDown=${onKeyDown} />
      </div>
    </div>`;
}
