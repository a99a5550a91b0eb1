// Editing a picture's text, saving it, and taking that back.

import { go } from "../data/route.js";
import { watchServer } from "../data/status.js";
import { discard, entryFor, fieldsOf, isKept, isSaving, save, saved, type, typing } from "../data/typing.js";
import { Badge, baseName, firstSentence, hasModifier, html, isTyping, Key, sentence, store, useEvent, useLayoutEffect, useRef, useState, useStore } from "../ui.js";
import { AltText, Keywords, Paragraph } from "./fields.js";
import { Rewrite } from "./rewrite.js";

const LEAST_LOOK = 350; // milliseconds; a double click or a held key must not accept the next one unseen
const saves = store([]); // this tab's, as { source, item }
const undone = store(null); // the latest that was taken back
saved.follow(({ source, item, isUndo }) => {
  const others = saves.value.filter(old => old.item.id !== item.id || old.item.version !== item.version);
  if (item.can_undo && !isUndo) saves.set([...others.slice(-100), { source, item }]);
});

/** Whether the alt text is merely how the paragraph begins. If it is empty, the server makes it so. */
const follows = (alt, paragraph) => !alt || (/[.!?…。]$/.test(alt) && paragraph.startsWith(alt.replace(/…$/, "")));

export function Panel({ source, item, here, goOn, seenFor }) {
  useStore(typing);
  const { id } = item, entry = entryFor(source, id), fields = entry?.fields ?? fieldsOf(item);
  const isDocument = source.name === "documents", readOnly = !item.is_editable;
  const [steps, setSteps] = useState([]), [refusal, setRefusal] = useState("");
  const panel = useRef(), draftedAt = useRef(0), isTouched = useRef(false);
  const lastSave = useStore(saves).findLast(each => each.source === source), lastUndo = useStore(undone);
  const doubts = [...entry?.doubts ?? [], ...item.sentences].filter((doubt, place, all) =>
    doubt.doubtful && fields.paragraph.includes(doubt.text) && all.findIndex(other => other.text === doubt.text) === place);
  useLayoutEffect(() => { draftedAt.current = performance.now(); }, [item.paragraph, item.alt_text]);

  function change(changes, more) {
    const next = { ...fields, ...changes };
    if (!("alt_text" in changes) && next.paragraph !== fields.paragraph && follows(fields.alt_text, fields.paragraph)) {
      next.alt_text = follows(item.alt_text, next.paragraph) ? item.alt_text : "";
    }
    setRefusal("");
    isTouched.current = true;
    type(source, item, next, more);
  }

  /** For a change that the browser's own undo does not know of. */
  function step(action) {
    setSteps([...steps, { fields, doubts }]);
    action();
    panel.current.closest("main").focus({ preventScroll: true }); // its button may be gone
  }
  const drop = ({ text }) => step(() => {
    const at = fields.paragraph.indexOf(text);
    change({ paragraph: (fields.paragraph.slice(0, at) + fields.paragraph.slice(at + text.length).replace(/^ +/, "")).trim() });
  });

  async function accept({ stay = false, over } = {}) {
    const hasLooked = Math.min(seenFor(), performance.now() - draftedAt.current) >= LEAST_LOOK;
    if (!hasLooked && !isTouched.current && !over) return;
    if (!entry && (readOnly || item.state === "reviewed")) return stay || goOn();
    if (isDocument ? !fields.alt_text.trim() && !fields.decorative : !fields.paragraph.trim()) {
      return setRefusal(isDocument ? "write alt text, or mark the picture as decorative" : "the paragraph is empty");
    }
    setRefusal("");
    if (!await save(source, item, over) || !panel.current?.isConnected) return;
    setSteps([]);
    if (stay) panel.current.contains(document.activeElement) || panel.current.closest("main").focus();
    else goOn();
  }

  async function undoSave(target) {
    try {
      const before = await source.undo(target.id, target.version);
      saved.set({ source, item: before, isUndo: true });
      undone.set({ source, item: target });
      if (target.id === id) panel.current?.closest("main").focus({ preventScroll: true });
      else go({ ...here, id: target.id });
      watchServer();
    } catch (error) {
      setRefusal({ undo: error.status === 409 ? "it was changed since" : error.message });
      if (error.isPassing) return;
    }
    saves.set(saves.value.filter(old => old.item.id !== target.id || old.item.version !== target.version));
  }

  function undo() {
    if (steps.length) {
      change(steps.at(-1).fields, { doubts: steps.at(-1).doubts });
      setSteps(steps.slice(0, -1));
    } else if (lastSave || item.can_undo) undoSave(lastSave?.item ?? item);
  }

  useEvent(document, "keydown", event => {
    const key = event.key.toLowerCase(), hasControl = event.ctrlKey || event.metaKey;
    const isBare = !hasModifier(event) && !isTyping(event), isOnControl = event.target.matches("a, button, summary");
    const action = key === "enter" && (hasControl || (isBare && !isOnControl)) ? accept
      : key === "s" && hasControl ? () => accept({ stay: true })
      : key === "z" && hasControl && !event.shiftKey && !isTyping(event) ? undo
      : isBare && { d: () => doubts[0] && drop(doubts[0]), u: undo, e: () => panel.current.querySelector("textarea").focus() }[key];
    if (!action || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) action();
  });

  const once = action => event => event.detail > 1 || action();
  const [tone, message] = standing(source, item, entry, refusal);
  const isDone = !entry && (readOnly || item.state === "reviewed");
  const isEdited = entry && (entry.problem || JSON.stringify(fields) !== JSON.stringify(fieldsOf(item)) || !entry.sending);
  const isUndone = lastUndo?.source === source && lastUndo.item.id === id && !entry && lastUndo.item.version !== item.version;
  return html`
    <section class="panel" ref=${panel} aria-label="Text">
      <div class="fields">
        <header>
          <h1>${baseName(item.name)}</h1>
          <${Badge} state=${item.state} />
          <p class="path">${[item.path !== item.name && item.path, item.day, item.state !== "reviewed" && item.author].filter(Boolean).join(" · ")}</p>
        </header>
        ${advice(item, isDocument) && html`<p class="advice ${item.state}">${advice(item, isDocument)}</p>`}
        ${!isDocument && html`
          <${Paragraph} value=${fields.paragraph} doubts=${doubts} drop=${drop} readOnly=${readOnly} onInput=${paragraph => change({ paragraph })} />`}
        <${AltText} value=${fields.alt_text} readOnly=${readOnly} disabled=${fields.decorative} onInput=${alt_text => change({ alt_text })}
          implied=${doubts.some(doubt => fields.paragraph.startsWith(doubt.text)) ? "" : firstSentence(fields.paragraph)}
          placeholder=${isDocument || readOnly ? "" : "The paragraph’s first sentence"} />
        ${isDocument ? html`
          <label class="check">
            <input type="checkbox" checked=${fields.decorative} disabled=${readOnly} onChange=${event => change({ decorative: event.target.checked })} />
            Decorative: a screen reader should pass over it
          </label>` : html`<${Keywords} keywords=${fields.keywords} keyword=${fields.keyword} readOnly=${readOnly} onChange=${change} />`}
        ${item.text && html`<div class="field"><div class="label"><b>Text in the picture</b></div><p>${item.text}</p></div>`}
        ${!isDocument && !readOnly && html`
          <${Rewrite} source=${source} id=${id} fields=${fields} take=${draft => step(() =>
            change({ ...fieldsOf(draft), keywords: [...new Set([...fields.keywords, ...draft.keywords])] }, { doubts: draft.sentences }))} />`}
      </div>
      <footer>
        ${entry?.theirs && html`
          <div class="conflict" role="group" aria-label="The other text">
            <b>Someone else has saved this meanwhile:</b>
            <blockquote tabindex="0">
              <p>${entry.theirs.paragraph || (!isDocument && "(no paragraph)")}</p>
              ${!follows(entry.theirs.alt_text, entry.theirs.paragraph) && html`<p>Alt text: ${entry.theirs.alt_text}</p>`}
              ${entry.theirs.keywords.length > 0 && html`<p>Keywords: ${entry.theirs.keywords.join(", ")}</p>`}
            </blockquote>
            ${entry.theirs.is_editable && html`<button onClick=${once(() => accept({ stay: true, over: entry.theirs }))}>Replace it with mine</button>`}
            <button onClick=${once(() => step(() => {
              saved.set({ source, item: entry.theirs, isUndo: true });
              discard(source, id);
            }))}>Keep theirs</button>
          </div>`}
        <div class="recent">
          ${steps.length > 0 ? html`<button class="link" onClick=${undo}>Undo the last change<${Key}>U<//></button>`
            : isUndone ? html`<span>The save was undone.</span><button class="link" onClick=${once(() => step(() => change(fieldsOf(lastUndo.item))))}>Bring that text back</button>`
            : lastSave && html`
              <span>Saved ${baseName(lastSave.item.name)}</span>
              <button class="link" aria-label="Undo saving ${baseName(lastSave.item.name)}" onClick=${once(undo)}>Undo<${Key}>U<//></button>`}
          ${item.can_undo && !entry && lastSave?.item.id !== id && html`
            <button class="link" onClick=${once(() => undoSave(item))}>Undo this picture’s last save</button>`}
        </div>
        <p class="standing ${tone}" role="status">${message}</p>
        <div class="actions">
          <button class=${isDone ? "" : "primary"} aria-keyshortcuts="Enter Control+Enter" aria-disabled=${Boolean(entry?.theirs)} onClick=${once(accept)}>
            ${isDone ? "Next" : isEdited ? "Save and next" : "Accept and next"}<${Key}>Enter<//>
          </button>
          ${isEdited && !entry.theirs && html`
            <button onClick=${once(() => accept({ stay: true }))}>Save</button>
            <button class="plain" disabled=${isSaving(source, id)} onClick=${once(() => step(() => discard(source, id)))}>Discard</button>`}
        </div>
      </footer>
    </section>`;
}

function advice({ state, note, paragraph, is_editable }, isDocument) {
  if (state === "empty" && (isDocument || !note)) return "The model is writing a draft. You need not wait for it.";
  if (note) return sentence(state === "empty" && is_editable ? `the model could not describe it: ${note}` : note);
  if (state === "doubtful" && !paragraph) return "The model is unsure what this shows, so it wrote nothing.";
  if (state !== "reviewed") return "A model wrote this. Check it against the picture.";
}

/** Whether the text on the screen is saved: a tone, and the words for it. */
function standing(source, item, entry, refusal) {
  const kept = isKept(source, item.id) ? "Your text is kept in this browser." : "This browser cannot keep it, so leave the tab open.";
  if (refusal.undo) return ["bad", `Not undone: ${refusal.undo}.`];
  if (refusal) return ["bad", `Not saved: ${refusal}.`];
  if (entry?.theirs) return ["bad", "Not saved: choose which text to keep."];
  if (entry?.sending && entry.problem) return ["bad", `Not saved yet: ${entry.problem}. It will be, as soon as the server is back.`];
  if (entry?.sending) return ["", "Saving…"];
  if (entry?.problem) return ["bad", `Not saved: ${entry.problem}. ${kept}`];
  if (entry) return ["unsaved", `Not saved. ${kept}`];
  if (item.state === "reviewed") return ["good", { dropped: "Saved in this browser.", documents: "Saved in the document." }[source.name] ?? "Saved."];
  return ["", item.is_editable && item.state !== "empty" ? "Not reviewed yet." : ""];
}
