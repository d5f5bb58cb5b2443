/** @import {Part} from "./dom.js" */
/** @import {Common} from "./parts.js" */
/** @import {View} from "./views.js" */
import { token } from "./api.js";
import { bookingActions, bookingForms } from "./bookings.js";
import { element, h, input, render } from "./dom.js";
import { card, prose } from "./parts.js";
import { refresh, refreshDetail, signOut, store } from "./store.js";
import { agentViews, controllerViews } from "./views.js";
import { countBadge } from "./warnings.js";

const pollMs = 250;

/** The address is #VIEW, or #VIEW?QUERY. */
function place() {
  const overview = store.overview;
  /** @type {Record<string, View<never>>} */
  const views = overview?.role === "controller" ? controllerViews(overview) : agentViews;
  const [name, search] = location.hash.slice(1).split("?");
  const current = Object.hasOwn(views, name) ? name : Object.keys(views)[0];
  const query = new URLSearchParams(search);
  query.set("utc_offset_s", String(-60 * new Date().getTimezoneOffset()));
  return { views, current, query, route: overview && views[current].route?.(query) };
}

function bannerText() {
  if (store.silence === undefined) return "";
  const [who, goesOn] = store.overview?.role === "agent" ? ["host", ""] : ["controller", "Existing circuits keep working."];
  return `The ${who} has not answered since ${store.answeredAt.toLocaleTimeString()}. What is shown is from then. ${goesOn} ${store.silence}`;
}

function signInText() {
  if (token.get() === null) return store.problem;
  return store.silence === undefined ? "" : `There is no answer, so the token cannot be checked yet. ${store.silence}`;
}

/** @returns {Part[]} */
function drawView() {
  const { overview, detail, picked, waiting, refusals } = store;
  const { views, current, query, route } = place();
  if (!overview) return [];
  const own = detail.route === route ? detail : undefined;
  const sites = /** @type {{sites?: {name: string}[]} | undefined} */ (own?.answer)?.sites;
  /** @type {Common} */
  const common = {
    filter: input("filter").value.trim().toLowerCase(),
    names: new Set((sites ?? overview.hosts).map((one) => one.name.toLowerCase())),
    stale: store.silence !== undefined,
    detail: own?.answer,
    picked,
    query,
    waiting,
    refusals,
  };
  const parts =
    overview.role === "agent"
      ? agentViews[current].draw({ ...common, mesh: overview, watchedMs: Date.now() - store.watchedSince })
      : controllerViews(overview)[current].draw({ ...common, fabric: overview });
  const trouble = own?.trouble && card(views[current].title, h("p", { class: "error" }, prose(own.trouble)));
  return [h("div", { "data-key": current, id: `view-${current}` }, parts, trouble)];
}

function drawHeader() {
  const { views, current } = place();
  const links = Object.entries(views).map(([name, { title }]) =>
    h(
      "a",
      { href: `#${name}`, "aria-current": name === current && "page" },
      title,
      name === "warnings" && countBadge(store.overview?.warnings ?? []),
    ),
  );
  render(element("views"), links);
  const fabric = store.overview?.role === "controller" ? store.overview : undefined;
  element("new").hidden = !fabric?.may_change;
  element("read-only").hidden = !fabric?.leads || fabric.may_change;
  element("new-host").hidden = current !== "setup";
  document.title = store.overview?.role === "agent" ? `${store.overview.name} · Lightpath` : "Lightpath";
}

function draw() {
  const signedIn = store.overview !== undefined;
  // While a token is being checked, neither shows.
  const asking = !signedIn && (token.get() === null || store.silence !== undefined);
  const justAsked = asking && element("sign-in").hidden;
  element("sign-in").hidden = !asking;
  element("app").hidden = !signedIn;
  render(element("sign-in-error"), prose(signInText()));
  if (justAsked) input("token").focus();
  if (!signedIn) closeDialogs();
  render(element("banner"), prose(bannerText()).filter(Boolean));
  document.body.classList.toggle("stale", store.silence !== undefined);
  drawHeader();
  render(element("view"), drawView());
}

function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** @type {Record<string, (subject: string) => unknown>} */
const actions = {
  ...bookingActions,
  trace(transfer) {
    store.picked = store.picked === transfer ? "" : transfer;
    if (store.picked) element("canvas").scrollIntoView({ block: "nearest" });
  },
  close: closeDialogs,
  copy() {
    getSelection()?.selectAllChildren(element("command"));
    return navigator.clipboard?.writeText(element("command").textContent ?? "");
  },
  "sign-out": () => signOut(""),
};

/** @type {Record<string, () => unknown>} */
const forms = {
  ...bookingForms,
  "sign-in"() {
    token.set(input("token").value);
    sessionStorage.setItem("user", input("user").value.trim());
    input("token").value = "";
    draw();
  },
};

/** @param {Event} event */
async function act(event) {
  const source = event.target instanceof Element ? event.target.closest("[data-action]") : null;
  if (!source) return;
  store.refusals.clear();
  await actions[source.getAttribute("data-action") ?? ""](source.getAttribute("data-subject") ?? "");
  draw();
  // A refusal appears beneath its button, which may be at the window's edge.
  if (store.refusals.size) document.querySelector("td .error:not(:empty)")?.scrollIntoView({ block: "nearest" });
}

/** A link may bring the token after its #, which is never sent to a server. */
function takeAddress() {
  // This reader takes even a link that was cut short. A plus is one of a token's letters, and no space.
  const given = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  if (given !== null) {
    token.set(given);
    history.replaceState(null, "", location.pathname);
  }
  store.refusals.clear();
  store.picked = "";
  draw();
}

// The second click of a double one would repeat a change, or press whatever has appeared beneath the pointer.
addEventListener("click", (event) => {
  const pressed = event.target instanceof Element && event.target.closest("button, [data-action]");
  if (pressed && event.detail > 1) event.preventDefault();
  else act(event);
});
addEventListener("input", draw);
addEventListener("hashchange", takeAddress);
addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target instanceof HTMLFormElement) forms[event.target.id]?.();
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    store.picked = "";
    draw();
  } else if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    input("filter").focus();
  } else if ((event.key === "Enter" || event.key === " ") && event.target instanceof SVGElement) {
    event.preventDefault();
    act(event);
  }
});

store.changed = draw;
takeAddress();
for (;;) {
  if (token.get() !== null && !document.hidden) {
    await refresh(document.getElementById("canvas")?.clientWidth ?? document.body.clientWidth).catch(reportError);
    const { route } = place();
    if (route) refreshDetail(route);
  }
  await new Promise((resolve) => setTimeout(resolve, pollMs));
}
