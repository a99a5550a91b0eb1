// Taking pictures that are dropped, pasted or chosen.

import { dropped } from "../data/dropped.js";
import { go } from "../data/route.js";
import { html, Icon, isTyping, sentence, store, useEvent, useRef, useState, useStore } from "../ui.js";

const problem = store("");

async function take(files) {
  if (!files.length) return;
  try {
    const ids = await dropped.add([...files]);
    problem.set("");
    go({ view: "dropped", id: ids.length === 1 ? ids[0] : "" });
  } catch (error) {
    problem.set(`Nothing was added. ${sentence(error.message)}`);
  }
}

export function DropTarget() {
  const [isOver, setOver] = useState(false), hasFiles = event => event.dataTransfer?.types.includes("Files");
  useEvent(document, "dragover", event => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    setOver(true);
  });
  useEvent(document, "dragleave", event => event.relatedTarget || setOver(false));
  useEvent(document, "drop", event => {
    setOver(false);
    if (!hasFiles(event)) return;
    event.preventDefault();
    take(event.dataTransfer.files);
  });
  // Word and Excel put a picture of the text beside the text.
  useEvent(document, "paste", event => isTyping(event) || take(event.clipboardData.files));
  return html`
    ${isOver && html`<div class="dropping"><p>Drop to describe</p></div>`}
    ${useStore(problem) && html`<p class="strip trouble pinned" role="alert">${problem.value}</p>`}`;
}

export function ChooseFiles({ isMain }) {
  const input = useRef();
  async function chosen({ target }) {
    await take(target.files);
    target.value = "";
  }
  return html`
    <button class=${isMain ? "primary" : ""} onClick=${() => input.current.click()}><${Icon} name="plus" />Choose pictures</button>
    <input ref=${input} type="file" multiple hidden onChange=${chosen} />`;
}
