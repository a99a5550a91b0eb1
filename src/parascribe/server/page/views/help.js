// The list of keys.

import { html, Icon, isTyping, useEvent, useRef } from "../ui.js";

const KEYS = {
  "In the grid": [["/", "Search"], ["← ↑ → ↓", "Move"], ["Enter", "Open"], ["Space", "Select; with Shift, a range"], ["Ctrl+A", "Select all"]],
  "On a picture": [
    ["Enter", "Accept, and go on"], ["Ctrl+Enter", "The same, while typing"], ["Ctrl+S", "Save, and stay"],
    ["D", "Drop a doubtful sentence"], ["E", "Edit the text"], ["U", "Undo"], ["← →", "Previous, next"],
    ["+ − 0", "Zoom in, out, to fit"], ["Esc", "Leave a field; back to the grid"],
  ],
};

export function Help() {
  const dialog = useRef(), open = () => dialog.current.showModal();
  useEvent(document, "keydown", event => event.key === "?" && !isTyping(event) && open());
  return html`
    <button class="plain" aria-label="Keys and help" title="Keys and help (?)" onClick=${open}><${Icon} name="help" /></button>
    <dialog ref=${dialog} aria-label="Keys and help" onKeyDown=${event => event.stopPropagation()}>
      ${Object.entries(KEYS).map(([place, keys]) => html`
        <h2>${place}</h2>
        <dl>${keys.map(([key, action]) => html`<dt><kbd>${key}</kbd></dt><dd>${action}</dd>`)}</dl>`)}
      <form method="dialog">
        <a href="docs" target="_blank">The API, for programs</a>
        <button autofocus>Close</button>
      </form>
    </dialog>`;
}
