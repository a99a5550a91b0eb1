// Asking for the server's token.

import { hasToken, setToken } from "../data/api.js";
import { watchServer } from "../data/status.js";
import { html, useLayoutEffect, useRef, useState } from "../ui.js";

export function Unlock() {
  const [isWrong, setWrong] = useState(hasToken), box = useRef();
  useLayoutEffect(() => box.current.focus(), []);
  async function unlock(event) {
    event.preventDefault();
    setWrong(false);
    setToken(box.current.value.trim());
    await watchServer();
    setWrong(true); // seen only if this form is still shown
  }
  return html`
    <main class="blank">
      <form class="unlock" onSubmit=${unlock}>
        <h1>This server needs its token</h1>
        <p>It is the secret that <code>parascribe serve</code> was started with.</p>
        <label for="token">Token</label>
        <input id="token" ref=${box} type="password" required autocomplete="current-password" aria-describedby="wrong" />
        <p id="wrong" class="bad" role="alert">${isWrong && "That token is wrong."}</p>
        <button class="primary">Open</button>
      </form>
    </main>`;
}
