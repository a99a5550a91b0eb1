// Asking the model for another draft. The text stays as it is unless that succeeds.

import { html, sentence, useRef, useState } from "../ui.js";

const LENGTHS = { "": "As much as it is sure of", 20: "About 20 words", 40: "About 40 words", 60: "About 60 words", 100: "About 100 words" };

/** `take` is given the draft, unless `fields` were changed while it was being written. */
export function Rewrite({ source, id, fields, take }) {
  const [state, setState] = useState({}), latest = useRef();
  latest.current = { fields, take };
  async function rewrite(event) {
    event.preventDefault();
    if (state.isBusy) return;
    const wishes = [...new FormData(event.target)].filter(([, value]) => value);
    setState({ isBusy: true, message: "Writing…" });
    try {
      const draft = await source.draft(id, Object.fromEntries(wishes));
      if (!event.target.isConnected) return;
      if (draft.unsure) setState({ message: "The model is unsure what this shows, so the text stays." });
      else if (JSON.stringify(latest.current.fields) !== JSON.stringify(fields)) setState({ message: "The text was changed meanwhile, so it stays.", draft });
      else use(draft);
    } catch (error) {
      setState({ message: `${sentence(error.message)} The text stays.` });
    }
  }
  function use(draft) {
    latest.current.take(draft);
    setState({ message: "Rewritten. Check it against the picture." });
  }
  return html`
    <details class="rewrite">
      <summary>Ask for another draft</summary>
      <form onSubmit=${rewrite}>
        <select name="words" aria-label="Length">
          ${Object.entries(LENGTHS).sort(([a], [b]) => a - b).map(([words, label]) => html`<option value=${words}>${label}</option>`)}
        </select>
        <button>Rewrite</button>
        <label><input type="checkbox" name="neutral" value="true" /> Say “person”, never a sex</label>
        <p role="status">${state.message}</p>
        ${state.draft && html`<button type="button" onClick=${() => use(state.draft)}>Use the new draft</button>`}
      </form>
    </details>`;
}
