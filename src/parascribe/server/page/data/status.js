// Whether the server is there, and what it is busy with.

import { store } from "../ui.js";
import { ask } from "./api.js";

export const status = store(null); // its latest answer
export const link = store({ state: "up" }); // or "down", or "locked" without the right token
export const heartbeat = store(0); // set at every answer, for whatever waits to be tried again
let timer, latest = 0;

export async function watchServer() {
  clearTimeout(timer);
  const turn = ++latest;
  let answer, now = { state: "up" };
  try {
    answer = await ask("GET", "status", { seconds: 10 });
  } catch (error) {
    now = { state: error.status === 401 ? "locked" : "down", problem: error.message };
  }
  if (turn !== latest) return;
  for (const [held, value] of [[status, answer ?? status.value], [link, now]]) {
    if (JSON.stringify(held.value) !== JSON.stringify(value)) held.set(value);
  }
  if (answer) heartbeat.set(turn);
  timer = setTimeout(watchServer, document.hidden ? 15_000 : 1000);
}

document.addEventListener("visibilitychange", () => document.hidden || watchServer());
