const $ = (selector, within = document) => within.querySelector(selector);
const token = new URLSearchParams(location.hash.slice(1)).get("token");
const say = message => { $("#status").textContent = message; };
const element = (name, properties) => Object.assign(document.createElement(name), properties);
const reported = action => event => action(event).catch(error => say(error.message));

async function ask(path, query = {}, { json, ...options } = {}) {
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  if (json) {
    headers["content-type"] = "application/json";
    options.body = JSON.stringify(json);
  }
  const response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { ...options, headers });
  if (response.headers.get("content-type") === "image/jpeg") return response.blob();
  const answer = await response.json().catch(() => ({ detail: response.statusText }));
  if (response.ok) return answer;
  const message = response.status === 401 ? "Add #token=YOUR_TOKEN to the address, and reload." : answer.detail;
  throw Object.assign(new Error(message[0]?.msg ?? message), { status: response.status, detail: answer.detail });
}

function showPicture(image, blob) {
  URL.revokeObjectURL(image.src);
  image.src = URL.createObjectURL(blob);
}

function showView(name) {
  for (const button of document.querySelectorAll("[data-view]")) {
    button.ariaCurrent = button.dataset.view === name ? "page" : null;
    $(`#${button.dataset.view}`).hidden = button.dataset.view !== name;
  }
  say("");
}
for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => showView(button.dataset.view);

// Describing

const cards = [];
let queue = Promise.resolve();

function addPictures(files) {
  if (files.length) showView("describe");
  const added = [...files].map(file => {
    const item = $("#card").content.firstElementChild.cloneNode(true), card = { file, item };
    $("h3", item).textContent = file.name;
    showPicture($("img", item), file);
    for (const button of item.querySelectorAll("button")) button.onclick = reported(async () => {
      await copy(card.answer[button.dataset.copy]);
      say("Copied.");
    });
    return card;
  });
  $("#cards").prepend(...added.map(card => card.item));
  cards.push(...added);
  describeAll(added);
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const focused = document.activeElement;  // plain HTTP on a network has no clipboard API
  const area = document.body.appendChild(element("textarea", { value: text }));
  area.select();
  document.execCommand("copy");
  area.remove();
  focused.focus();
}

function describeAll(chosen) {
  for (const { item } of chosen) fill(item, ["Writing…"], "");
  // A few at a time, so that a large drop stays within the server's queue.
  for (let start = 0; start < chosen.length; start += 4)
    queue = queue.then(() => Promise.all(chosen.slice(start, start + 4).map(describe)));
}

function fill(item, parts, altText) {
  $(".paragraph", item).replaceChildren(...parts);
  $(".alt", item).textContent = altText && `Alt text: ${altText}`;
  for (const button of item.querySelectorAll("button")) button.hidden = !altText;
}

async function describe(card) {
  const words = $("#length").value;
  try {
    const answer = card.answer = await ask("describe", words ? { words } : {}, { method: "POST", body: card.file });
    const parts = answer.sentences.flatMap(({ text, doubtful }) =>
      [doubtful ? element("mark", { textContent: `${text} (doubtful)` }) : text, " "]);
    fill(card.item, answer.unsure ? ["The model is unsure what this shows."] : parts, answer.alt_text);
  } catch (error) {
    fill(card.item, [`Not described: ${error.message}`], "");
  }
  say(`Finished ${card.file.name}.`);
}

$("#files").onchange = event => { addPictures(event.target.files); event.target.value = ""; };
$("#length").onchange = () => describeAll(cards);
document.onpaste = event => addPictures(event.clipboardData.files);
document.ondragover = event => event.preventDefault();
document.ondrop = event => { event.preventDefault(); addPictures(event.dataTransfer.files); };

// Searching

$("#search-form").onsubmit = reported(async event => {
  event.preventDefault();
  say("Searching…");
  const { results } = await ask("search", {}, { method: "POST", json: { query: $("#query").value, top: 20 } });
  $("#hits").replaceChildren(...results.map(({ image, paragraph }) => {
    const item = element("li"), picture = element("img", { alt: paragraph || "A picture with no description" });
    item.append(picture, element("p", { textContent: image }));
    ask("thumbnail", { image }).then(blob => showPicture(picture, blob), () => {});
    return item;
  }));
  say(`${results.length} pictures found.`);
});

// Correcting

let names = [], opened = null;
const unsaved = new Map();  // typed text is kept while stepping through the folder

async function openPicture(place) {
  place = Math.max(0, Math.min(names.length - 1, place));
  const name = names[place], mine = opened = { place, name };
  $("#name").textContent = `${name} (${place + 1} of ${names.length})`;
  $("#conflict").hidden = true;
  Object.assign($("#text"), { value: "", readOnly: true });
  $("#shown").removeAttribute("src");
  const [blob, saved] = await Promise.all([ask("folder/picture", { name }), ask("folder/text", { name })]);
  const kept = unsaved.get(name);
  const text = kept?.text ?? (saved.text || (await ask("folder/draft", { name }, { method: "POST" })).paragraph);
  if (opened !== mine) return;  // the user has stepped on
  mine.version = kept?.version ?? saved.version;
  showPicture($("#shown"), blob);
  Object.assign($("#text"), { value: text, readOnly: false });
  $("#origin").textContent = kept ? "(your edit, not saved)" : saved.text ? "(as saved)" : "(the model's draft, not saved)";
}

$("#text").oninput = () => unsaved.set(opened.name, { text: $("#text").value, version: opened.version });
$("#previous").onclick = reported(() => openPicture(opened.place - 1));
$("#next").onclick = reported(() => openPicture(opened.place + 1));
window.onbeforeunload = event => { if (unsaved.size) event.preventDefault(); };
$("#correct-form").onsubmit = reported(async event => {
  event.preventDefault();
  if ($("#text").readOnly) return;
  const mine = opened, { name, version, place } = mine, text = $("#text").value;
  $("#text").readOnly = true;
  try {
    await ask("folder/text", { name }, { method: "PUT", json: { text, version } });
  } catch (error) {
    if (opened === mine) $("#text").readOnly = false;
    if (error.status !== 409) throw error;
    if (opened !== mine) throw new Error(`${name} was changed elsewhere, and is not saved.`);
    mine.version = error.detail.version;
    $("#theirs").textContent = error.detail.text;
    $("#conflict").hidden = false;
    return;
  }
  unsaved.delete(name);
  say(`Saved ${name}.`);
  if (opened === mine) await openPicture(place + 1);
  $("#text").focus();
});

reported(async () => {
  const has = await ask("status");
  if (has.folder) names = await ask("folder");
  if (has.folder && !names.length) $("#correct .unavailable").textContent = "The folder has no pictures.";
  for (const [view, available] of [["search", has.search], ["correct", names.length > 0]]) {
    $(`#${view} .unavailable`).hidden = available;
    $(`#${view}-form`).hidden = !available;
  }
  if (names.length) await openPicture(0);
})();
