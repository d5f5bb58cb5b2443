/** @import {Cable} from "./api.js" */
/** @import {State} from "./parts.js" */
import { h } from "./dom.js";
import { rate } from "./format.js";
import { badge, button, card, empty, matches, moment, prose, table } from "./parts.js";

/** @param {State} state */
export function elephantsView(state) {
  const list = table(
    ["From", "To", "Flow", "Rate", "Runs on", "Why"],
    state.fabric.elephants.filter((e) => matches(state, [e.host, e.peer], [e.flow, e.why])),
    (e) => [
      `${e.host} ${e.flow}`,
      h("strong", {}, e.host),
      h("strong", {}, e.peer || "–"),
      h("code", {}, e.flow),
      rate(e.ended ? 0 : e.rate_bps),
      e.ended ? badge("plain", "ended") : e.moved ? badge("good", "a port") : badge(e.waiting ? "busy" : "plain", "the primary"),
      e.ended ? "" : prose(e.why),
    ],
    empty(state, "No elephants", "A flow is listed here once it sends 1 MiB within a second, unless its agent is set otherwise."),
  );
  return [card("Elephants", list)];
}

/** @param {State} state */
export function bookingsView(state) {
  const list = table(
    ["No.", "Between", "From", "Until", "State", "By", ""],
    state.fabric.bookings.filter((b) => matches(state, b.ends, [b.note, b.author, b.state])),
    (b) => [
      b.id,
      String(b.id),
      [h("strong", {}, b.ends.join(" ↔ ")), h("small", {}, b.note ?? "")],
      moment(b.start),
      b.end ? moment(b.end) : "pinned",
      [badge(b.state === "up" ? "good" : b.state === "scheduled" ? "plain" : "busy", b.state), h("small", {}, prose(b.why))],
      b.author,
      [
        h(
          "div",
          { class: "buttons" },
          !!b.end && button(state, "extend", b.id, "Add an hour"),
          button(state, "reschedule", b.id, b.end ? "Change the end" : "Set an end"),
          button(state, "remove", b.id, "Remove"),
        ),
        h("p", { class: "error", role: "alert" }, prose(state.refusals.get(String(b.id)) ?? "")),
      ],
    ],
    empty(state, "No bookings", "A pin or a booking holds a circuit whether or not it is used. “New circuit” makes one."),
  );
  return [card("Pins and bookings", list)];
}

/** @param {State} state */
export function eventsView(state) {
  const list = table(
    ["Time", "What", "Where", "Why, or by whom"],
    state.fabric.events.filter((e) => matches(state, e.ends ?? [], [e.kind, e.what, e.reason, e.author, e.switch])).reverse(),
    (e) => [
      e.id,
      moment(e.time),
      [badge(e.kind === "warning" || e.what === "failed" ? "bad" : "plain", e.kind), " ", ...prose(e.what)],
      [e.ends?.join(" ↔ ") ?? "", h("small", {}, e.switch ? `${e.switch} ${e.ports?.join("–")}` : "")],
      [...prose(e.reason ?? ""), e.reason && e.author ? " · " : "", e.author ?? ""],
    ],
    empty(state, "No events", "Each change is listed here as it happens."),
  );
  return [card("Events", list)];
}

/** @param {Cable} cable */
function cableNote(cable) {
  if (cable.fault) return cable.fault === "bad" ? "the cable is bad" : "the cable may be bad";
  if (cable.found) return `trials found ${cable.found}`;
  return cable.no_agent ? "no agent" : cable.end && cable.source;
}

/** @param {State} state */
export function cablingView(state) {
  return state.fabric.switches.map(({ name, reachable, port_count }) => {
    const ports = state.fabric.cabling
      .filter((cable) => cable.switch === name && matches(state, [cable.end, cable.found]))
      .map((cable) =>
        h(
          "li",
          { "data-key": cable.label, class: cable.found || cable.fault ? "wrong" : cable.source },
          h("span", {}, cable.label),
          h("strong", {}, cable.end || "nobody found"),
          h("small", {}, cableNote(cable)),
        ),
      );
    const title = `${name}: ${port_count} ports${reachable ? "" : ", out of reach"}`;
    return card(title, ports.length ? h("ul", { class: "panel" }, ports) : empty(state, "No ports", ""));
  });
}
