/** @import {State} from "./parts.js" */
import { h } from "./dom.js";
import { badge, button, card, empty, localise, matches, moment, rate, table, withCode } from "./parts.js";

/** @param {State} state */
export function elephantsView(state) {
  const list = table(
    ["From", "To", "Flow", "Rate", "Runs on", "Why"],
    state.fabric.elephants.filter((e) => matches(state, [e.host, e.peer, e.flow])),
    (e) => [
      `${e.host} ${e.flow}`,
      h("strong", {}, e.host),
      h("strong", {}, e.peer || "–"),
      h("code", {}, e.flow),
      rate(e.rate_bps),
      e.moved ? badge("good", "a port") : badge(e.waiting ? "busy" : "plain", "the primary"),
      e.why,
    ],
    empty(state, "No elephants", "A flow is listed here once it sends 1 MiB within a second, unless its agent is set otherwise."),
  );
  return [card("Elephants", list)];
}

/** @param {State} state */
export function bookingsView(state) {
  const list = table(
    ["No.", "Between", "From", "Until", "State", "By", ""],
    state.fabric.bookings.filter((b) => matches(state, [...b.ends, b.note])),
    (b) => [
      b.id,
      String(b.id),
      [h("strong", {}, b.ends.join(" ↔ ")), h("small", {}, b.note ?? "")],
      moment(b.start),
      b.end ? moment(b.end) : "pinned",
      [badge(b.state === "up" ? "good" : b.state === "scheduled" ? "plain" : "busy", b.state), h("small", {}, b.why)],
      b.author,
      h("div", { class: "buttons" }, !!b.end && button(state, "extend", b.id, "Add an hour"), button(state, "remove", b.id, "Remove")),
    ],
    empty(state, "No bookings", "A pin or a booking holds a circuit whether or not it is used. “New circuit” makes one."),
  );
  return [card("Pins and bookings", list)];
}

/** @param {State} state */
export function eventsView(state) {
  const list = table(
    ["Time", "What", "Where", "Why, or by whom"],
    state.fabric.events.filter((e) => matches(state, [e.what, e.reason, ...(e.ends ?? [])])).reverse(),
    (e) => [
      e.id,
      moment(e.time),
      [badge(e.kind === "warning" || e.what === "failed" ? "bad" : "plain", e.kind), ` ${localise(e.what)}`],
      [e.ends?.join(" ↔ ") ?? "", h("small", {}, e.switch ? `${e.switch} ${e.ports?.join("–")}` : "")],
      [e.reason, e.author].filter(Boolean).join(" · "),
    ],
    empty(state, "No events", "Each change is listed here as it happens."),
  );
  return [card("Events", list)];
}

/** @param {State} state */
export function warningsView(state) {
  const list = table(
    ["Code", "What is wrong", "Remedy"],
    state.fabric.warnings.filter((w) => matches(state, [w.cause, w.code])),
    (w) => [`${w.code} ${w.cause}`, badge("bad", w.code), w.cause, withCode(w.remedy)],
    empty(state, "Nothing is wrong that the controller can see", "“lightpath doctor” on a host checks that host."),
  );
  return [card("Warnings", list)];
}

/** @param {State} state */
export function cablingView(state) {
  return state.fabric.switches.map(({ name, reachable, port_count }) => {
    const ports = state.fabric.cabling
      .filter((cable) => cable.switch === name && matches(state, [cable.end, cable.found]))
      .map((cable) =>
        h(
          "li",
          { "data-key": cable.label, class: cable.found ? "wrong" : cable.source },
          h("span", {}, cable.label),
          h("strong", {}, cable.end || "nobody found"),
          h("small", {}, cable.found ? `trials found ${cable.found}` : cable.no_agent ? "no agent" : cable.end && cable.source),
        ),
      );
    const title = `${name}: ${port_count} ports${reachable ? "" : ", out of reach"}`;
    return card(title, ports.length ? h("ul", { class: "panel" }, ports) : empty(state, "No ports", ""));
  });
}
