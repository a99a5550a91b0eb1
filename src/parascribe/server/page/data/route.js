// The address, as in #/collection?state=doubtful&id=12, is all that says which view is shown.

import { store } from "../ui.js";
import { takeTokenFromAddress } from "./api.js";

function parsed() {
  const [, view = "", query] = location.hash.match(/^#\/(\w*)\??(.*)/) ?? [];
  return { ...Object.fromEntries(new URLSearchParams(query)), view };
}

export const route = store(parsed());

export function address({ view, ...rest }) {
  const query = String(new URLSearchParams(Object.entries(rest).filter(([, value]) => value)));
  return `#/${view}${query && "?"}${query}`;
}

export function go(to, { replace = false } = {}) {
  if (address(to) !== location.hash) history[replace ? "replaceState" : "pushState"](null, "", address(to));
  route.set(parsed());
}

history.scrollRestoration = "manual"; // the grid goes back to the picture that was open
addEventListener("hashchange", () => {
  takeTokenFromAddress();
  route.set(parsed());
});
