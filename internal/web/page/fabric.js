/** @import {Circuit} from "./api.js" */
/** @import {State} from "./parts.js" */
import { h } from "./dom.js";
import { duration, rate } from "./format.js";
import { badge, button, card, empty, headline, matches, prose, table } from "./parts.js";
import { load, picture } from "./picture.js";
import { alerts } from "./warnings.js";

const historySeconds = 60;

/** @param {Circuit} circuit */
function history(circuit) {
  const samples = circuit.recent_bps ?? [];
  const top = Math.max(1, circuit.speed_bps, ...samples);
  const first = historySeconds - samples.length;
  const line = samples.map((bits, i) => `${first + i + 1},${(20 - (19 * bits) / top).toFixed(1)}`);
  return h(
    "svg",
    { class: "history", viewBox: `0 0 ${historySeconds} 20`, preserveAspectRatio: "none", role: "img" },
    h("title", {}, `At most ${rate(Math.max(0, ...samples))} in the last minute`),
    h("polygon", { points: `${first},20 ${line.join(" ")} ${historySeconds},20` }),
  );
}

/** @param {Circuit} circuit */
function bar(circuit) {
  const shape = { class: "bar", viewBox: "0 0 100 6", preserveAspectRatio: "none", "aria-hidden": "true" };
  return [rate(circuit.rate_bps), h("svg", shape, h("rect", { width: (100 * load(circuit)).toFixed(1), height: 6 }))];
}

/** @param {State} state */
function circuits(state) {
  return table(
    ["Between", "State", "Load", "Last minute", ""],
    state.fabric.circuits.filter((c) => matches(state, c.ends)),
    (c) => [
      `${c.switch} ${c.ports} ${c.state === "foreign"}`,
      [
        h("strong", {}, c.ends.map((end, i) => end || `port ${c.ports[i]}`).join(" ↔ ")),
        h("small", {}, `${c.switch} ${c.ports.join("–")} · `, prose(c.why)),
      ],
      [
        c.lost ? badge("bad", "lost") : badge(c.state === "up" ? "good" : c.state === "foreign" ? "plain" : "busy", c.state),
        h("small", {}, c.age_s ? duration(c.age_s) : ""),
      ],
      bar(c),
      history(c),
      c.booking ? button(state, "remove", c.booking, "Remove") : c.state === "up" && button(state, "book", c.ends.join(" "), "Pin"),
    ],
    empty(state, "No circuits", "One appears when two hosts send each other enough, or when you make one."),
  );
}

/** @param {State} state */
function waiting(state) {
  const elephants = state.fabric.elephants.filter((e) => e.waiting && e.rate_bps > 0 && matches(state, [e.host, e.peer]));
  const list = table(
    ["From, to", "Rate", "Why"],
    elephants,
    (e) => [`${e.host} ${e.flow}`, h("strong", {}, `${e.host} → ${e.peer}`), rate(e.rate_bps), prose(e.why)],
    h("p", { class: "quiet" }, "Nothing waits."),
  );
  return card("Waiting for a circuit", list);
}

/** @param {State} state */
function figures({ fabric }) {
  const down = fabric.switches.filter((s) => !s.reachable);
  const setUp = Math.max(0, ...fabric.switches.map((s) => s.setup_s));
  const withAgent = fabric.hosts.filter((host) => !host.no_agent);
  const absent = withAgent.filter((host) => !host.connected).map((host) => host.name);
  const missing = `connected, without ${absent.slice(0, 3).join(", ")}${absent.length > 3 ? " and more" : ""}`;
  return headline([
    [`${withAgent.length - absent.length} of ${withAgent.length}`, ...(absent.length ? [missing, "bad"] : ["hosts connected"])],
    [String(fabric.circuits.filter((c) => c.state === "up").length), "circuits up"],
    [rate(fabric.circuits.reduce((sum, c) => sum + c.rate_bps, 0)), "on circuits"],
    [rate(fabric.elephants.reduce((sum, e) => sum + (e.waiting ? e.rate_bps : 0), 0)), "waiting for one"],
    down.length ? [down.map((s) => s.name).join(", "), "out of reach", "bad"] : [setUp ? duration(setUp) : "–", "to set one up"],
  ]);
}

/** @param {State} state */
function hint({ fabric, picked }) {
  if (!fabric.may_change) return "";
  return picked ? `Now pick the host to join to ${picked}. Escape cancels.` : "Pick two hosts to join them.";
}

/** @param {State} state */
export function fabricView(state) {
  const legend = [
    ["up", "by demand"],
    ["booked", "booked"],
    ["changing", "changing"],
    ["waiting", "waiting"],
    ["foreign", "someone else's"],
  ].map(([kind, text]) => h("li", { class: kind }, text));
  return [
    figures(state),
    h(
      "div",
      { class: state.fabric.hosts.length > 80 && !state.filter ? "stacked" : "columns" },
      card(
        "Fabric",
        h("p", { class: "quiet hint", "aria-live": "polite" }, hint(state)),
        picture(state) ?? empty(state, "No hosts yet", "“Add a host” has the command for the first."),
        h("ul", { class: "legend" }, legend),
      ),
      h("div", {}, alerts(state, state.fabric.warnings), card("Circuits", circuits(state)), waiting(state)),
    ),
  ];
}
