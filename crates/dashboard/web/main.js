// Follows the server, and shows the page that the address names.

import { listenForActions } from "./actions.js";
import { describe, request, takeToken } from "./api.js";
import { bundlePage } from "./bundle.js";
import { clusterPage } from "./cluster.js";
import { all, h, on, show } from "./dom.js";
import { commonLabels } from "./filter.js";
import { listenForKeys, markTabStops } from "./keyboard.js";
import { overview } from "./overview.js";
import { ago, badge, tag } from "./parts.js";
import { currentRoute, parameter, withParameters } from "./routes.js";
import { listenForTheme } from "./theme.js";

/** The server answers every five seconds even if nothing has changed. */
const PATIENCE_MS = 15_000;
const RETRY_MS = 1000;

const [main] = all("main");
const search = /** @type {HTMLInputElement} */ (all("#search")[0]);

/** @type {{map?: FleetMap, session?: Session, heardAt?: string, problem?: string}} */
const known = {};

function render() {
  const { map, session, heardAt, problem } = known;
  const since = heardAt && [" This page was last updated ", ago(heardAt), ", and may no longer be true."];
  show(all("#alarm")[0], problem && [h("b", {}, `Not connected: ${problem}.`), since]);
  document.body.classList.toggle("stale", Boolean(problem));
  if (!map || !session) return;
  const contact = problem ? badge("Unknown", "Not connected") : badge("Ready", "Live");
  show(all("#session")[0], [h("span", {}, session.server), session.readOnly && tag("read-only"), contact]);
  const { kind, id } = currentRoute();
  const page =
    kind === "bundles"
      ? bundlePage(map, id, session)
      : kind === "clusters"
        ? clusterPage(map, id, session)
        : overview(map);
  document.title = `${problem ? "Not connected" : page.title} · moorline`;
  show(main, page.content);
  markTabStops();
}

async function follow() {
  let version = "";
  for (;;) {
    // A browser keeps only six connections to a server, so a tab that is out of sight gives its own up.
    while (document.hidden)
      await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
    try {
      const options = { signal: AbortSignal.timeout(PATIENCE_MS) };
      if (!version) known.session = await (await request("session", options)).json();
      const response = await request(`map?${new URLSearchParams({ version })}`, options);
      if (response.status === 200) known.map = await response.json();
      version = response.headers.get("ETag") ?? version;
      Object.assign(known, { heardAt: new Date().toISOString(), problem: undefined });
    } catch (error) {
      [known.problem, version] = [describe(error), ""];
    }
    try {
      render();
    } catch (error) {
      // One state that cannot be drawn must not end the updates.
      reportError(error);
    }
    if (known.problem) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

function arrive() {
  takeToken();
  search.value = parameter("q") ?? "";
  render();
}

on("click", "a[href]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const before = location.pathname;
  history.pushState(null, "", link.getAttribute("href"));
  if (location.pathname !== before) {
    main.replaceChildren();
    main.focus();
    scrollTo(0, 0);
  }
  arrive();
});
on("input", "#search", () => {
  if (location.pathname !== "/") history.pushState(null, "", "/");
  history.replaceState(null, "", withParameters({ q: search.value, rows: "", columns: "" }));
  render();
});
on("focusin", "#search", () => {
  show(all("#labels")[0], known.map && commonLabels(known.map).map((value) => h("option", { value })));
});
addEventListener("popstate", arrive);
addEventListener("moorline:loaded", render);

listenForTheme();
listenForKeys();
listenForActions();
arrive();
follow();
