/** @import {Group, MeshCable, Past, Transfer} from "./api.js" */
/** @import {MeshState} from "./parts.js" */
import { h } from "./dom.js";
import { rate, size } from "./format.js";
import { savedTime } from "./history.js";
import { badge, card, empty, headline, hostOf, matches, prose, table } from "./parts.js";
import { alerts } from "./warnings.js";

/** More hosts than this get the whole width. */
const mostBeside = 12;
/** Hosts tell of their transfers only while someone looks, and take this long to begin. */
const tellingMs = 3000;

/** @param {Transfer} transfer */
const keyOf = (transfer) => `${transfer.host} ${transfer.flow}`;

/**
 * The server has laid the picture out, so that `lightpath mesh --plot` draws the same.
 * @param {Group} group
 * @param {string} emphasis
 */
function drawGroup({ kind, subject, state, title, line, box, texts }, emphasis) {
  const [x, y] = box?.centre ?? [];
  const [across, down] = box?.half ?? [];
  return h(
    "g",
    { "data-key": `${kind} ${subject}`, class: `is-${kind} ${state} ${emphasis}` },
    title !== "" && h("title", {}, title),
    line && h("polyline", { points: line.points.join(" "), "stroke-width": line.width }),
    box && h("rect", { x: x - across, y: y - down, width: 2 * across, height: 2 * down, rx: box.corner }),
    texts?.map(({ text, at, size, anchor, turn, quiet }) =>
      h(
        "text",
        {
          x: at[0],
          y: at[1],
          "font-size": size,
          "text-anchor": anchor,
          class: quiet && "minor",
          transform: turn && `rotate(${turn} ${at})`,
        },
        text,
      ),
    ),
  );
}

/**
 * A picked transfer's route stands out. Otherwise, what a search does not match fades.
 * @param {MeshState} state
 * @returns {(group: Group) => string}
 */
function emphasis(state) {
  const { cables, hosts, transfers } = state.mesh;
  const picked = transfers.find((transfer) => keyOf(transfer) === state.picked);
  if (!picked && !state.filter) return () => "";
  const shown = cables.filter((cable) => (picked ? picked.cables.includes(cable.id) : matches(state, cable.ends)));
  const names = picked
    ? [picked.host, picked.peer, ...shown.flatMap((cable) => cable.ends.map(hostOf))]
    : hosts.filter((host) => matches(state, [host.name], host.guests)).map((host) => host.name);
  const subjects = new Set([...names, ...shown.flatMap((cable) => [cable.id, cable.switch, ...cable.ends])]);
  return (group) => (subjects.has(group.subject) ? (picked ? "on-route" : "") : "faded");
}

/** @param {MeshState} state */
function picture(state) {
  const { left, top, width, height, groups } = state.mesh.picture;
  const emphasisOf = emphasis(state);
  const frame = {
    class: "mesh",
    viewBox: `${left} ${top} ${width} ${height}`,
    width,
    height,
    role: "img",
    "aria-label": "Hosts and cables",
  };
  const drawn = groups.map((group) => drawGroup(group, emphasisOf(group)));
  const legend = [
    ["idle", "idle"],
    ["loaded", "carrying bulk"],
    ["recovering", "recovering"],
    ["unused", "unused"],
    ["bad", "bad"],
  ].map(([kind, text]) => h("li", { class: kind }, text));
  const crowded = state.mesh.hosts.length > mostBeside && state.mesh.hosts.some((host) => host.guest_count > 0);
  return card(
    `The mesh, as ${state.mesh.name} sees it`,
    h("div", { id: "canvas" }, h("svg", frame, drawn)),
    h("ul", { class: "legend" }, legend),
    crowded && h("p", { class: "key" }, "+3 means three guests. “Hosts” names them."),
  );
}

/** @param {MeshState} state */
function transfers(state) {
  const list = table(
    ["From, to", "Rate", "Where, and why", ""],
    state.mesh.transfers.filter((t) => matches(state, [t.host, t.peer], [t.guest, t.flow])),
    (t) => [
      keyOf(t),
      [h("strong", {}, `${t.guest ? `${t.guest} on ` : ""}${t.host} → ${t.peer || "elsewhere"}`), h("small", {}, t.flow)],
      rate(t.rate_bps),
      [t.moved ? badge("good", "moved") : badge("plain", "on the LAN"), h("small", {}, prose(t.why))],
      t.moved &&
        h(
          "button",
          { type: "button", "data-action": "trace", "data-subject": keyOf(t), "aria-pressed": String(state.picked === keyOf(t)) },
          "Show route",
        ),
    ],
    empty(
      state,
      state.watchedMs < tellingMs ? "Asking the hosts…" : "No bulk transfer is running",
      "Each host's fastest transfers are listed here.",
    ),
  );
  return card("Transfers", list);
}

/** @param {MeshState} state */
function figures({ mesh, detail }) {
  const past = /** @type {Past | undefined} */ (detail);
  /**
   * @param {{state: string}[]} all
   * @param {string} label
   */
  const count = (all, label) => {
    const failed = all.some((one) => one.state === "bad" || one.state === "lost");
    return [`${all.filter((one) => one.state === "up").length} of ${all.length}`, label, failed ? "bad" : ""];
  };
  return headline([
    count(mesh.hosts, "hosts in reach"),
    count(mesh.cables, "cables up"),
    [size(past?.moved_bytes ?? 0), `moved by ${mesh.name} in 24\u00a0h`],
    [savedTime(past), "saved by that (estimate)"],
  ]);
}

/** @param {MeshState} state */
export function meshView(state) {
  const layout = state.mesh.hosts.length > mostBeside ? "columns wide-first" : "columns";
  return [
    figures(state),
    h("div", { class: `${layout} mesh-columns` }, alerts(state, state.mesh.warnings), picture(state), transfers(state)),
  ];
}

/** @type {Record<string, "good" | "busy" | "bad">} */
const tones = { up: "good", recovering: "busy", bad: "bad", lost: "bad" };

/** @param {MeshCable} cable */
const stateOf = (cable) => [badge(tones[cable.state] ?? "plain", cable.state), h("small", {}, cable.code ?? "")];

/** @param {MeshState} state */
export function hostsView(state) {
  const hosts = table(
    ["Host", "State", "Guests"],
    state.mesh.hosts.filter((host) => matches(state, [host.name], host.guests)),
    (host) => [
      host.name,
      h("strong", {}, host.name),
      badge(tones[host.state] ?? "plain", host.state),
      (host.guests.join(", ") || "–") + (host.guest_count > host.guests.length ? ` and ${host.guest_count - host.guests.length} more` : ""),
    ],
    empty(state, "No hosts", ""),
  );
  const cables = table(
    ["From", "To", "State", "Speed", "Load there", "Load back"],
    state.mesh.cables.filter((cable) => matches(state, cable.ends, [cable.state, cable.switch])),
    (c) => [
      c.id,
      h("strong", {}, c.ends[0]),
      h("strong", {}, c.switch ?? c.ends[1]),
      stateOf(c),
      rate(c.speed_bps),
      rate(c.send_bps),
      rate(c.receive_bps),
    ],
    empty(state, "No cables", "`lightpath status` shows this host's ports."),
  );
  return [h("div", { class: "columns" }, card("Hosts", hosts), card("Cables", cables))];
}
