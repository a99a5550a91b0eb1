// data/ talks to the server and to the browser's storage; views/ shows what it holds.

import { watchServer } from "./data/status.js";
import { html, render } from "./ui.js";
import { App } from "./views/app.js";

render(html`<${App} />`, document.body);
watchServer();
