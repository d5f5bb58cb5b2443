/** @import {Amount, Past, Share} from "./api.js" */
/** @import {MeshState} from "./parts.js" */
import { h } from "./dom.js";
import { duration, size } from "./format.js";
import { card, empty, headline, matches, moment, prose, spanChoices, table } from "./parts.js";

const day = 86400;
const spans = { Hour: 3600, Day: day, Week: 7 * day, Month: 30 * day, "90 days": 90 * day };
const mostShares = 12;

/** @param {URLSearchParams} query */
export const historyRoute = (query) => `history?${query}`;

/** @param {Amount} [amount] */
export const savedTime = (amount) => (amount && amount.estimated_saved_s >= 0.1 ? duration(amount.estimated_saved_s) : "–");

/** @param {Amount} amount */
const sent = (amount) => amount.moved_bytes + amount.stayed_bytes;

/**
 * The first of 1, 2, 5, 10 and so on, of some unit of bytes, that is at least as large.
 * @param {number} bytes
 */
function roundUp(bytes) {
  const unit = 1024 ** Math.floor(Math.log2(bytes) / 10);
  return unit * ([1, 2, 5, 10, 20, 50, 100, 200, 500].find((step) => step * unit >= bytes) ?? 1024);
}

/**
 * Bars stretch with the page, so their labels are outside the drawing.
 * @param {Past} past
 * @param {string} title
 * @param {["moved_bytes" | "stayed_bytes" | "received_bytes", string][]} layers from the bottom up, each with its name
 */
function chart(past, title, layers) {
  /** @param {Share} period */
  const total = (period) => layers.reduce((sum, [key]) => sum + period[key], 0);
  const periods = past.periods.filter((period) => total(period) > 0);
  if (periods.length === 0) return undefined;
  const length = 1000 * past.period_s;
  const starts = periods.map((period) => Date.parse(period.start ?? ""));
  const from = Math.min(Date.parse(past.from), ...starts);
  const to = Math.max(Date.parse(past.to), ...starts.map((start) => start + length));
  const top = roundUp(Math.max(...periods.map(total)));
  const bars = periods.map((period, i) => {
    let y = 100;
    const parts = layers.map(([key]) => {
      const height = (100 * period[key]) / top;
      y -= height;
      return h("rect", { class: key, x: (starts[i] - from) / length + 0.1, y, width: 0.8, height });
    });
    return h("g", {}, h("title", {}, `${period.name}: ${layers.map(([key, name]) => `${size(period[key])} ${name}`).join(", ")}`), parts);
  });
  const hours = to - from < 2000 * day;
  const style = new Intl.DateTimeFormat(
    undefined,
    hours ? { weekday: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" } : { month: "short", day: "numeric" },
  );
  const frame = { viewBox: `0 0 ${(to - from) / length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": title };
  return h(
    "figure",
    { class: "bars" },
    h("figcaption", {}, `${title}, each ${{ 60: "minute", 3600: "hour" }[past.period_s] ?? "day"}`),
    h("div", { class: "levels" }, ...[size(top), size(top / 2), "0"].map((text) => h("span", {}, text))),
    h("svg", frame, bars),
    h("div", { class: "times" }, ...[0, 0.5, 1].map((share) => h("span", {}, style.format(from + share * (to - from))))),
    h("ul", { class: "legend" }, ...layers.map(([key, name]) => h("li", { class: key }, name))),
  );
}

/**
 * @param {MeshState} state
 * @param {string} heading
 * @param {Share[]} all
 */
function shares(state, heading, all) {
  const found = all.filter((share) => matches(state, [share.name]));
  const most = Math.max(1, ...found.map(sent));
  /** @param {Share} share */
  const bar = (share) => {
    const moved = (100 * share.moved_bytes) / most;
    return h(
      "svg",
      { class: "bar", viewBox: "0 0 100 6", preserveAspectRatio: "none", "aria-hidden": "true" },
      h("rect", { class: "moved_bytes", width: moved, height: 6 }),
      h("rect", { class: "stayed_bytes", x: moved, width: (100 * share.stayed_bytes) / most, height: 6 }),
    );
  };
  const received = all.some((share) => share.received_bytes > 0);
  const list = table(
    [heading, "Moved", "Stayed", ...(received ? ["Received"] : []), "Saved"],
    found.slice(0, mostShares),
    (s) => [
      s.name,
      [h("strong", {}, s.name), bar(s)],
      size(s.moved_bytes),
      size(s.stayed_bytes),
      ...(received ? [size(s.received_bytes)] : []),
      savedTime(s),
    ],
    h("p", { class: "quiet" }, "None."),
  );
  const more = found.length > mostShares && h("p", { class: "quiet" }, `And ${found.length - mostShares} more. Search to see one.`);
  return card(`By ${heading.toLowerCase()}`, list, more);
}

/** @param {{start: string, end: string}} span */
const lengthOf = ({ start, end }) => duration(Math.max(0, Date.parse(end) - Date.parse(start)) / 1000);

/**
 * @param {MeshState} state
 * @param {Past} past
 */
function lists(state, past) {
  const none = h("p", { class: "quiet" }, "None.");
  const stayed = table(
    ["Size", "Why", "To"],
    past.stayed.filter((stay) => matches(state, stay.peers, [stay.why])),
    (stay) => [stay.reason, size(stay.stayed_bytes), stay.why, stay.peers.join(", ")],
    none,
  );
  const transfers = table(
    ["Start", "For", "Size", "From, to", "Way"],
    past.transfers.filter((t) => matches(state, [t.peer], [t.guest, t.service, t.flow])),
    (t) => [
      `${t.start} ${t.flow}`,
      moment(t.start),
      lengthOf(t),
      size(t.moved_bytes + t.stayed_bytes),
      [h("strong", {}, `${t.guest || state.mesh.name} → ${t.peer}`), h("small", {}, `${t.service} · ${t.flow}`)],
      t.way,
    ],
    none,
  );
  const hidden = past.transfer_count - past.transfers.length;
  const faults = table(
    ["Start", "For", "Between", "What"],
    past.faults.filter((f) => matches(state, [f.peer, `${state.mesh.name}/${f.port}`])),
    (f) => [
      `${f.start} ${f.port} ${f.peer}`,
      moment(f.start),
      duration(f.down_s) + (f.lasts ? ", so far" : ""),
      `${state.mesh.name}/${f.port} ↔ ${f.peer}`,
      f.what + (f.times > 1 ? `, ${f.times} times in ${lengthOf(f)}` : ""),
    ],
    none,
  );
  return [
    card("What stayed on the LAN", stayed, past.new_cable !== null && h("p", { class: "advice" }, past.new_cable.why)),
    card(
      "The largest transfers",
      transfers,
      hidden > 0 &&
        h("p", { class: "quiet" }, prose(`And ${hidden} more. \`lightpath history --transfers ${past.transfer_count}\` lists all.`)),
    ),
    card("Faults of this host's cables", faults),
  ];
}

/** @param {MeshState} state */
export function historyView(state) {
  const choices = spanChoices(spans, Number(state.query.get("last_s") ?? day), (last) => `#history?last_s=${last}`);
  const title = `The bulk of ${state.mesh.name} and its guests`;
  const past = /** @type {Past | undefined} */ (state.detail);
  if (!past) return [card(title, choices)];
  const [stayed, ...events] = lists(state, past);
  const charts = [
    chart(past, "Sent", [
      ["moved_bytes", "moved"],
      ["stayed_bytes", "stayed on the LAN"],
    ]),
    chart(past, "Received", [["received_bytes", "received by cable"]]),
  ];
  const remarks = past.remarks.map((remark) => h("p", { class: "error" }, prose(remark)));
  const nothing =
    past.periods.length === 0 && empty({ ...state, filter: "" }, "No bulk is recorded in this time", "Each host has its own history.");
  return [
    card(title, choices, remarks, h("div", { class: "pair" }, ...charts), nothing),
    headline([
      [size(past.moved_bytes), "kept off the LAN"],
      [savedTime(past), "saved (an estimate)"],
      [size(past.stayed_bytes), "stayed on the LAN"],
      [size(past.received_bytes), "received by cable"],
    ]),
    h(
      "div",
      { class: "pair" },
      shares(state, "Peer", past.groups),
      shares(state, "Guest", past.guests),
      shares(state, "Service", past.services),
      stayed,
    ),
    ...events,
  ];
}
