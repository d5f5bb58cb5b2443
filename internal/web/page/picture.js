/** @import {Cable, Circuit} from "./api.js" */
/** @import {State} from "./parts.js" */
import { h } from "./dom.js";
import { rate } from "./format.js";
import { hostOf, matches } from "./parts.js";

/**
 * Hosts stand on a ring, each with its ports. Angles are in radians, clockwise from the top.
 * @typedef {{name: string, ports: Cable[], angle: number}} Seat
 * @typedef {{radius: number, slot: number, roomy: boolean, angles: Map<string, number>}} Ring
 */

const half = 500;
/** @type {Record<string, string>} */
const faultNotes = { bad: ": its cable is bad", suspect: ": its cable may be bad" };

/**
 * @param {number} radius
 * @param {number} angle
 */
const point = (radius, angle) => [Math.round(10 * radius * Math.sin(angle)) / 10, Math.round(-10 * radius * Math.cos(angle)) / 10];

/** @param {Circuit} circuit */
export const load = (circuit) => Math.min(1, circuit.rate_bps / (circuit.speed_bps || circuit.rate_bps || 1));

/**
 * A search narrows the ring to the hosts that match, and those they are joined to.
 * @param {State} state
 * @returns {Seat[]}
 */
function seatHosts(state) {
  const { hosts, circuits, cabling } = state.fabric;
  const joined = new Set(circuits.filter((c) => matches(state, c.ends)).flatMap((c) => c.ends.map(hostOf)));
  /** @type {Map<string, Seat>} */
  const seats = new Map();
  for (const { name } of hosts) {
    if (matches(state, [name]) || joined.has(name)) seats.set(name, { name, ports: [], angle: 0 });
  }
  for (const cable of cabling) seats.get(hostOf(cable.end))?.ports.push(cable);
  const order = new Intl.Collator("en", { numeric: true }).compare;
  return [...seats.values()].sort((x, y) => order(x.ports[0]?.switch ?? "", y.ports[0]?.switch ?? "") || order(x.name, y.name));
}

/**
 * @param {Seat[]} seats
 * @returns {Ring}
 */
function layOut(seats) {
  const slot = (2 * Math.PI) / seats.length;
  /** @type {Ring} */
  const ring = { radius: seats.length > 80 ? 425 : 345, slot, roomy: seats.length <= 16, angles: new Map() };
  seats.forEach((seat, i) => {
    seat.angle = (i + (seats.length % 2 ? 0 : 0.5)) * slot;
    const apart = Math.min(0.15, (0.8 * slot) / seat.ports.length);
    seat.ports.forEach((cable, n) => {
      ring.angles.set(cable.end, seat.angle + (n - (seat.ports.length - 1) / 2) * apart);
    });
    ring.angles.set(seat.name, seat.angle);
  });
  return ring;
}

/**
 * Near neighbours get a shallow bow, so that the middle is left to the far ones.
 * @param {Ring} ring
 * @param {string[]} ends
 */
function chord(ring, ends) {
  const [from, to] = ends.map((end) => ring.angles.get(end));
  if (from === undefined || to === undefined) return undefined;
  const bow = ring.radius * Math.max(0.25, 0.9 - 1.1 * Math.abs(Math.sin((from - to) / 2)));
  const corners = [point(ring.radius, from), point(bow, from), point(bow, to), point(ring.radius, to)];
  // A third of the way along, since chords cross in the middle.
  const label = [0, 1].map((axis) => [0.36, 0.44, 0.18, 0.02].reduce((sum, weight, i) => sum + weight * corners[i][axis], 0));
  return { d: `M${corners[0]}C${corners.slice(1).join(" ")}`, label };
}

/**
 * @param {Ring} ring
 * @param {Circuit} circuit
 */
function drawCircuit(ring, circuit) {
  const curve = chord(ring, circuit.ends);
  if (!curve) return [];
  const width = Math.min(14, ring.slot * ring.radius * 0.4);
  const kind = circuit.lost
    ? "bad"
    : circuit.state === "foreign"
      ? "foreign"
      : circuit.state !== "up"
        ? "changing"
        : circuit.booking
          ? "booked"
          : "up";
  return [
    h(
      "g",
      { "data-key": `${circuit.switch} ${circuit.ports}`, class: `circuit ${kind}` },
      h("title", {}, `${circuit.ends.join(" and ")}: ${circuit.state}, ${rate(circuit.rate_bps)}`),
      h("path", { d: curve.d, "stroke-width": (width * (0.25 + 0.75 * load(circuit))).toFixed(1) }),
      ring.roomy &&
        circuit.rate_bps > 0 &&
        h(
          "g",
          { transform: `translate(${curve.label})` },
          h("rect", { x: -68, y: -20, width: 136, height: 40, rx: 20 }),
          h("text", {}, rate(circuit.rate_bps)),
        ),
    ),
  ];
}

/**
 * @param {State} state
 * @param {Ring} ring
 * @param {Seat} seat
 * @param {boolean} absent
 */
function drawHost(state, ring, seat, absent) {
  const room = ring.slot * ring.radius;
  const ports = seat.ports.map((cable) => {
    const [x, y] = point(ring.radius, ring.angles.get(cable.end) ?? 0);
    const r = Math.min(17, (0.4 * room) / seat.ports.length);
    return h(
      "g",
      { class: cable.fault },
      h("circle", { cx: x, cy: y, r }),
      r > 12 && h("text", { class: "port", x, y }, String(cable.port)),
    );
  });
  const name = seat.name.length > 14 ? `${seat.name.slice(0, 5)}…${seat.name.slice(-8)}` : seat.name;
  const size = Math.min(ring.roomy ? 30 : 20, room * 1.05, (1.7 * (half - ring.radius - 25)) / name.length);
  const left = seat.angle > Math.PI;
  const [x, y] = point(ring.radius + (ring.roomy ? 42 : Math.min(24, room * 0.8)), seat.angle);
  const upright = ring.roomy && Math.abs(Math.sin(seat.angle)) < 0.3;
  const turn = ring.roomy ? undefined : `rotate(${((seat.angle * 180) / Math.PI + (left ? 90 : -90)).toFixed(1)} ${x} ${y})`;
  const pickable = state.fabric.may_change && seat.ports.length > 0;
  const where = seat.ports
    .map((cable) => `${cable.end} on port ${cable.label} of ${cable.switch}${faultNotes[cable.fault ?? ""] ?? ""}`)
    .join("\n");
  return h(
    "g",
    {
      "data-key": seat.name,
      class: `host${absent ? " absent" : ""}${state.picked === seat.name ? " picked" : ""}`,
      "data-action": pickable && "pick",
      "data-subject": seat.name,
      role: pickable && "button",
      // In a crowd, the search and the button for a new circuit are the quicker way by keyboard.
      tabindex: pickable && ring.roomy && 0,
    },
    h("title", {}, `${where || `${seat.name} is on no known port`}${absent ? "\nIts agent is not connected" : ""}`),
    ports,
    h("text", { x, y, "font-size": size.toFixed(1), "text-anchor": upright ? "middle" : left ? "end" : "start", transform: turn }, name),
  );
}

/** @param {State} state */
export function picture(state) {
  const { hosts, circuits, elephants } = state.fabric;
  const seats = seatHosts(state);
  if (seats.length === 0) return undefined;
  const ring = layOut(seats);
  const absent = new Set(hosts.filter((host) => !host.connected && !host.no_agent).map((host) => host.name));
  const edge = ring.roomy ? Math.min(half, ring.radius + 60 + 16 * Math.max(...seats.map((seat) => seat.name.length))) : half;
  const waiting = new Set(elephants.filter((e) => e.waiting).map((e) => chord(ring, [e.host, e.peer].sort())?.d));
  return h(
    "svg",
    { class: "picture", viewBox: `${-edge} ${-edge} ${2 * edge} ${2 * edge}`, role: "group", "aria-label": "Hosts and circuits" },
    h("circle", { class: "ring", r: ring.radius }),
    h("g", { class: "waiting" }, ...[...waiting].map((d) => d !== undefined && h("path", { d }))),
    h("g", {}, ...circuits.map((circuit) => drawCircuit(ring, circuit))),
    h("g", {}, ...seats.map((seat) => drawHost(state, ring, seat, absent.has(seat.name)))),
  );
}
