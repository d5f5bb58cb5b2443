/** @import {Overview} from "./api.js" */
/** @import {Part} from "./dom.js" */
/** @import {State} from "./parts.js" */
import { call, Refusal, token } from "./api.js";
import { byId, h, input, render } from "./dom.js";
import { fabricView } from "./fabric.js";
import { bookingsView, cablingView, elephantsView, eventsView, warningsView } from "./lists.js";
import { hostOf, localise } from "./parts.js";
import { setUpView } from "./setup.js";
import { sitesView } from "./sites.js";

const pollMs = 300;
const sitesPollMs = 3000;
const overdueMs = 2000;
const keptEvents = 1000;

/** @type {Record<string, [string, (state: State) => Part[]]>} */
const views = {
  fabric: ["Fabric", fabricView],
  elephants: ["Elephants", elephantsView],
  bookings: ["Bookings", bookingsView],
  cabling: ["Cabling", cablingView],
  sites: ["Sites", sitesView],
  events: ["Events", eventsView],
  warnings: ["Warnings", warningsView],
  setup: ["Add a host", setUpView],
};

/** @param {string} id */
const element = (id) => byId(id, HTMLElement);
const bookingDialog = byId("booking", HTMLDialogElement);
const removalDialog = byId("removal", HTMLDialogElement);

/** @type {Overview | undefined} */
let fabric;
/** When the controller last answered, while it does not. @type {Date | undefined} */
let lostAt;
let answeredAt = new Date();
let picked = "";
let refused = "";
/** What the campaign last said, for the address that was shown then. @type {{hash: string, at: number} & Partial<State>} */
let campaign = { hash: "", at: 0 };

/** The address is #VIEW, or #VIEW?QUERY. */
function place() {
  const [name, query] = location.hash.slice(1).split("?");
  return { current: Object.hasOwn(views, name) ? name : "fabric", query: new URLSearchParams(query) };
}

function bannerText() {
  if (lostAt)
    return `The controller has not answered since ${lostAt.toLocaleTimeString()}. What is shown is from then. Circuits that stand keep working.`;
  if (!fabric) return "Connecting…";
  if (!fabric.leads)
    return `This controller stands by. ${fabric.leader ? `The leader is ${fabric.leader}.` : "No other is known to lead."}`;
  return refused;
}

function draw() {
  const signedIn = token.get() !== null;
  element("sign-in").hidden = signedIn;
  element("app").hidden = !signedIn;
  render(element("banner"), [bannerText()].filter(Boolean));
  document.body.classList.toggle("stale", lostAt !== undefined);
  const { current, query } = place();
  const warnings = fabric?.warnings.length ?? 0;
  const offered = Object.entries(views).filter(([name]) => name !== "sites" || fabric?.has_campaign);
  const links = offered.map(([name, [title]]) =>
    h(
      "a",
      { href: `#${name}`, "aria-current": name === current && "page" },
      title,
      name === "warnings" && warnings > 0 && h("span", { class: "badge bad" }, String(warnings)),
    ),
  );
  render(element("views"), links);
  element("new").hidden = !fabric?.may_change;
  element("read-only").hidden = !fabric?.leads || fabric.may_change;
  element("new-host").hidden = current !== "setup" || !fabric;
  const state = fabric && {
    ...(campaign.hash === location.hash && campaign),
    fabric,
    picked,
    query,
    filter: input("filter").value.trim().toLowerCase(),
  };
  render(element("view"), state ? [h("div", { "data-key": current, id: `view-${current}` }, views[current][1](state))] : []);
}

/** @param {string} complaint */
function signOut(complaint) {
  token.forget();
  fabric = lostAt = undefined;
  element("sign-in-error").textContent = complaint;
  for (const dialog of [bookingDialog, removalDialog]) dialog.close();
  draw();
  input("token").focus();
}

async function refresh() {
  const asker = token.get();
  const giveUp = () => {
    lostAt = answeredAt;
    draw();
  };
  const overdue = setTimeout(giveUp, overdueMs);
  try {
    const next = /** @type {Overview} */ (await call("GET", `overview?after=${fabric?.events.at(-1)?.id ?? 0}`));
    if (asker !== token.get()) return;
    fabric = { ...next, may_change: next.may_change && next.leads, events: [...(fabric?.events ?? []), ...next.events].slice(-keptEvents) };
    lostAt = undefined;
    answeredAt = new Date();
  } catch (error) {
    if (asker !== token.get()) return;
    if (error instanceof Refusal && error.status === 401) return signOut("That is not this controller's token.");
    lostAt = answeredAt;
  } finally {
    clearTimeout(overdue);
  }
  draw();
}

async function refreshSites() {
  const { current, query } = place();
  const hash = location.hash;
  if (current !== "sites" || (campaign.hash === hash && Date.now() - campaign.at < sitesPollMs)) return;
  query.set("utc_offset_s", String(-60 * new Date().getTimezoneOffset()));
  try {
    const [key, route] = query.has("site") ? ["siteHistory", `sites/history?${query}`] : ["sites", "sites"];
    campaign = { [key]: await call("GET", route), hash, at: Date.now() };
  } catch (error) {
    if (error instanceof Refusal) campaign = { sitesTrouble: error.message, hash, at: Date.now() };
  }
  draw();
}

/** @param {unknown} error */
const explain = (error) =>
  error instanceof Refusal
    ? `Refused: ${localise(error.message)}.`
    : "The controller did not answer. Look at Bookings before you try again.";

/**
 * @param {string} method
 * @param {string} route
 * @param {object} [body]
 */
async function change(method, route, body) {
  try {
    await call(method, route, body);
  } catch (error) {
    refused = explain(error);
  }
}

/** @param {string} subject the ends that are known, with a space between them */
function openBooking(subject) {
  byId("booking-form", HTMLFormElement).reset();
  [input("end-a").value = "", input("end-b").value = ""] = subject.split(" ");
  const ends = fabric?.cabling.map((cable) => cable.end).filter(Boolean) ?? [];
  render(
    element("ends"),
    [...new Set([...ends.map(hostOf), ...ends])].map((value) => h("option", { value })),
  );
  element("booking-error").textContent = picked = "";
  bookingDialog.showModal();
  // With the focus in a field that has a list, that would open over the form.
  if (subject) element("make").focus();
}

/** @type {Record<string, (subject: string) => unknown>} */
const actions = {
  book: openBooking,
  pick(host) {
    if (picked && picked !== host) openBooking(`${picked} ${host}`);
    else picked = picked ? "" : host;
  },
  remove(id) {
    const booking = fabric?.bookings.find((other) => String(other.id) === id);
    if (!booking) return;
    const span = localise(booking.end ? `It is from ${booking.start} to ${booking.end}.` : `It is pinned from ${booking.start}.`);
    const afterwards = booking.state === "up" ? " Its circuit becomes an ordinary one, which goes once it is idle." : "";
    element("removal-text").textContent = span + afterwards;
    element("removal-title").textContent = `Remove booking ${id} of ${booking.ends.join(" and ")}?`;
    element("confirm-removal").dataset.subject = id;
    removalDialog.showModal();
  },
  "confirm-removal"(id) {
    removalDialog.close();
    element("view").focus();
    return change("DELETE", `bookings/${id}`);
  },
  extend: (id) => change("POST", `bookings/${id}/extend`, { for_s: 3600 }),
  close: () => document.querySelector("dialog[open]")?.closest("dialog")?.close(),
  copy() {
    getSelection()?.selectAllChildren(element("command"));
    return navigator.clipboard?.writeText(element("command").textContent ?? "");
  },
  "sign-out": () => signOut(""),
};

/** @param {Event} event */
async function act(event) {
  const source = event.target instanceof Element ? event.target.closest("[data-action]") : null;
  if (!source) return;
  refused = "";
  await actions[source.getAttribute("data-action") ?? ""](source.getAttribute("data-subject") ?? "");
  draw();
}

async function submitBooking() {
  const start = input("start").value;
  try {
    await call("POST", "bookings", {
      between: [input("end-a").value.trim(), input("end-b").value.trim()],
      start: start ? new Date(start).toISOString() : undefined,
      for_s: Number(byId("length", HTMLSelectElement).value) || undefined,
      note: input("note").value,
    });
    bookingDialog.close();
    if (start) location.hash = "bookings";
  } catch (error) {
    element("booking-error").textContent = explain(error);
  }
}

/** A link may bring the token after its #, which is never sent to a server. */
function takeAddress() {
  if (location.hash.startsWith("#token=")) {
    token.set(decodeURIComponent(location.hash.slice("#token=".length)));
    history.replaceState(null, "", location.pathname);
  }
  refused = "";
  draw();
}

addEventListener("click", act);
addEventListener("input", draw);
addEventListener("hashchange", takeAddress);
addEventListener("submit", (event) => {
  event.preventDefault();
  if (event.target === element("booking-form")) submitBooking();
  if (event.target === element("sign-in")) {
    token.set(input("token").value);
    sessionStorage.setItem("user", input("user").value);
    input("token").value = "";
    draw();
  }
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    picked = "";
    draw();
  } else if (event.key === "/" && !(event.target instanceof HTMLInputElement)) {
    event.preventDefault();
    input("filter").focus();
  } else if ((event.key === "Enter" || event.key === " ") && event.target instanceof SVGElement) {
    event.preventDefault();
    act(event);
  }
});

takeAddress();
input("token").focus();
for (;;) {
  if (token.get() !== null && !document.hidden) await Promise.all([refresh(), refreshSites()]);
  await new Promise((resolve) => setTimeout(resolve, pollMs));
}
