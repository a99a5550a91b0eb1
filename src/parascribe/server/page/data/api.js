// Requests to the server, with its token.

const TOKEN = "parascribe token";
const SECONDS_TO_ANSWER = 30;
let token = "";

export function setToken(given) {
  token = given;
  try { localStorage.setItem(TOKEN, token); } catch { /* it lasts until the tab is closed */ }
}
export const hasToken = () => Boolean(token);

/** A token in the address is kept, and taken out of sight. A plus sign in it is no space. */
export function takeTokenFromAddress() {
  const given = location.hash.match(/^#token=(.*)/)?.[1];
  if (given === undefined) return;
  try { setToken(decodeURIComponent(given)); } catch { setToken(given); }
  history.replaceState(null, "", "#/");
}

try { token = localStorage.getItem(TOKEN) ?? ""; } catch { /* storage is turned off */ }
takeTokenFromAddress();

export class Refusal extends Error {
  constructor(message, status = 0, detail = null) {
    super(message);
    Object.assign(this, { status, detail });
  }

  /** Whether the same request may yet succeed. */
  get isPassing() {
    return !this.status || this.status >= 500 || [401, 408, 429].includes(this.status);
  }
}

export async function ask(method, path, { query = {}, json, body, signal, seconds = SECONDS_TO_ANSWER } = {}) {
  const headers = {};
  if (token) headers.authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  if (json !== undefined) {
    headers["content-type"] = "application/json";
    body = JSON.stringify(json, (_, value) => typeof value === "string" ? value.toWellFormed() : value);
  }
  const signals = [signal, AbortSignal.timeout(1000 * seconds)].filter(Boolean);
  let response, answer;
  try {
    response = await fetch(`api/${path}?${new URLSearchParams(query)}`, { method, headers, body, signal: AbortSignal.any(signals) });
    answer = await (response.headers.get("content-type") === "application/json" ? response.json() : response.blob());
  } catch (error) {
    throw new Refusal(error.name === "TimeoutError" ? "the server does not answer" : "the server cannot be reached");
  }
  if (response.ok) return answer;
  const { status } = response, { detail } = answer;
  const otherwise = status > 501 ? "the server cannot be reached" : `the server failed (${status})`;
  throw new Refusal(typeof detail === "string" ? detail : detail?.[0]?.msg ?? otherwise, status, detail);
}
