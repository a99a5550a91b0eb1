// What the server is busy with, and what is wrong with it.

import { ask } from "../data/api.js";
import { link, watchServer } from "../data/status.js";
import { counted, html, number, sentence, useStore } from "../ui.js";

function roughly(seconds) {
  if (seconds < 60) return "under a minute";
  return `about ${seconds < 5400 ? counted(Math.round(seconds / 60), "minute") : counted(Math.round(seconds / 3600), "hour")}`;
}

/** What to say, and how many of how many are done. */
function task({ pictures, in_documents, to_index, to_draft, seconds_each, is_scanning, is_loading, is_paused }) {
  const all = pictures + in_documents, of = (left, total) => [`${number(total - left)} of ${number(total)}`, total - left, total];
  if (is_scanning) return [`Reading the folder: ${counted(pictures, "picture")} so far`];
  if (is_paused && to_index + to_draft) return [`Paused, with ${number(to_draft)} to draft and ${number(to_index)} to index`, all - to_draft, all];
  const [share, ...amounts] = to_index ? of(to_index, pictures) : of(to_draft, all);
  if (to_index) return [`Indexing for search: ${share}`, ...amounts];
  if (is_loading) return ["Loading the model"];
  if (to_draft) return [`Drafting: ${share}${seconds_each ? `, ${roughly(to_draft * seconds_each)} left` : ""}`, ...amounts];
}

export function Activity({ server, isQuiet }) {
  const { state, problem } = useStore(link), [text, done, total] = task(server) ?? [];
  const pause = () => ask("PUT", "paused", { json: !server.is_paused }).then(watchServer, watchServer);
  const problems = state === "down"
    ? [`${sentence(problem)} What you type is kept in this browser, and the page will carry on when the server is back.`]
    : server.problems;
  return html`
    <section class="activity" aria-label="Background work">
      <div class="alerts" role="alert">${problems.map(each => html`<p class="strip trouble">${each}</p>`)}</div>
      ${!isQuiet && state === "up" && text && html`
        <p class="strip">
          <progress key=${Boolean(total)} aria-label="Progress" ...${total ? { value: done, max: total } : {}} />
          <span>${text}</span>
          ${total > 0 && html`<button class="link" onClick=${pause}>${server.is_paused ? "Resume" : "Pause"}</button>`}
        </p>`}
      ${!isQuiet && server.notes.length > 0 && html`
        <details class="strip">
          <summary>Some files were left out</summary>
          ${server.notes.map(note => html`<p>${note}</p>`)}
        </details>`}
    </section>`;
}
