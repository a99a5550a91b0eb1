// Downloading or removing the selected pictures' texts, or with none selected, all that are shown
// but for a search's weak hits.

import { discard } from "../data/typing.js";
import { counted, html, Icon, number, sentence, useState } from "../ui.js";

export function Selection({ source, ids, weak, selected, setSelected, unsaved }) {
  const [message, setMessage] = useState("");
  const matches = weak.size && ids.length - weak.size;
  const chosen = () => ids.filter(id => selected.size ? selected.has(id) : !matches || !weak.has(id));
  async function download(format) {
    const wanted = chosen(), behind = unsaved.filter(id => wanted.includes(id)).length;
    setMessage("Preparing…");
    try {
      const href = URL.createObjectURL(await source.export(wanted, format));
      Object.assign(document.createElement("a"), { href, download: `parascribe.${format}` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
      setMessage(`Downloaded ${counted(wanted.length, "text")}${behind ? `, without ${counted(behind, "unsaved edit")}` : ""}.`);
    } catch (error) {
      setMessage(`Not downloaded. ${sentence(error.message)}`);
    }
  }
  async function remove() {
    const wanted = chosen();
    if (!confirm(`Remove ${counted(wanted.length, "picture")} from this browser, with any text that you wrote?`)) return;
    await source.remove(wanted);
    for (const id of wanted) discard(source, id);
    setSelected(new Set());
  }
  const which = selected.size ? `${number(selected.size)} selected` : matches ? counted(matches, "match", "matches") : "all";
  return html`
    <div class="selection ${selected.size ? "some" : ""}" role="group" aria-label="Selection">
      <span role="status">${message}</span>
      ${selected.size > 0 && html`<button class="plain" aria-label="Select none" onClick=${() => setSelected(new Set())}><${Icon} name="close" /></button>`}
      <span class="which">Download ${which}</span>
      <button aria-label="Download ${which} as CSV" onClick=${() => download("csv")}><${Icon} name="download" />CSV</button>
      <button aria-label="Download ${which} as JSON Lines" onClick=${() => download("jsonl")}><${Icon} name="download" />JSON Lines</button>
      ${source.remove && html`<button onClick=${remove}>Remove ${selected.size ? number(selected.size) : "all"}</button>`}
    </div>`;
}
