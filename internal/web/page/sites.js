/** @import {Drawing, Result, Site, SiteHistory, Sites} from "./api.js" */
/** @import {State} from "./parts.js" */
import { h } from "./dom.js";
import { rate } from "./format.js";
import { badge, card, empty, headline, matches, moment, prose, spanChoices, table } from "./parts.js";

/** @type {Record<string, "good" | "busy" | "bad">} */
const tones = { ok: "good", low: "busy", stale: "busy", dropped: "busy", failed: "bad" };
const spans = { Day: 86400, Week: 604800, Month: 2678400, Year: 31622400, All: 0 };

/** @param {string} status */
const health = (status) => badge(tones[status] ?? "plain", status);

/**
 * @param {number | undefined} bits
 * @param {number | undefined} seconds
 */
function figure(bits, seconds) {
  if (bits !== undefined) return rate(bits);
  if (seconds === undefined) return "–";
  return seconds < 0.0009995 ? `${Math.round(seconds * 1e6)} µs` : `${Number((seconds * 1000).toPrecision(3))} ms`;
}

/** @param {Result} r */
const measured = (r) =>
  figure(r.goodput_bps, r.rtt_s) +
  (r.moved ? ", moved" : "") +
  (r.loss_ratio ? `, ${Number((100 * r.loss_ratio).toPrecision(2))}% lost` : "") +
  (r.forward?.delay_s ? ` (${figure(undefined, r.forward.delay_s)} there, ${figure(undefined, r.backward?.delay_s)} back)` : "") +
  (r.mtu_bytes ? `, MTU ${r.mtu_bytes}` : "");

/** @param {Record<string, string>} query */
const link = (query) => `#sites?${new URLSearchParams(query)}`;

/**
 * @param {State} state
 * @param {Sites} summary
 */
function list(state, { sites, totals }) {
  const tests = [...new Set(sites.flatMap((site) => site.tests.map((test) => test.name)))];
  /**
   * @param {Site} site
   * @param {string} name
   */
  const cell = (site, name) => {
    const r = site.tests.find((test) => test.name === name)?.latest;
    const note = r?.status === "ok" ? r.limit && `limit:\u00a0${r.limit.cause}` : r?.status;
    return r ? [h("span", { class: `figure ${r.status === "ok" ? "" : tones[r.status]}` }, measured(r)), h("small", {}, note ?? "")] : "";
  };
  const rows = table(
    ["Site", "Health", ...tests, "Tested", "Why"],
    sites.filter((site) => matches(state, [site.name, site.host])),
    (site) => {
      const worst = site.tests.find((test) => test.health === site.health)?.latest;
      return [
        site.name,
        [h("a", { class: "site", href: link({ site: site.name }) }, site.name), h("small", {}, site.host === site.name ? "" : site.host)],
        health(site.health),
        ...tests.map((name) => cell(site, name)),
        worst ? moment(worst.time) : "–",
        prose(worst?.reason ?? ""),
      ];
    },
    empty(state, "No results yet", "Sites are listed here once the campaign has started."),
  );
  /** @param {string} status */
  const count = (status) => String(sites.filter((site) => site.health === status).length);
  const figures = [
    [`${count("ok")} of ${sites.length}`, "sites are well"],
    [count("dropped"), "have dropped", count("dropped") === "0" ? "" : "busy"],
    [count("failed"), "have failed", count("failed") === "0" ? "" : "bad"],
    ...totals.map((total) => [rate(total.goodput_bps), `${total.test}, ${total.at_once ? "all at once" : "summed"}`]),
  ];
  return [headline(figures), card("Sites", rows)];
}

/** @param {Drawing} drawing */
function chart({ name, paths, labels }) {
  const picture = h(
    "svg",
    { class: "chart", viewBox: "0 0 560 190", role: "img", "aria-label": `${name} over time` },
    paths.map((path) => h("path", path)),
    labels.map(({ x, y, anchor, text }) => h("text", { x, y, "text-anchor": anchor }, text)),
  );
  return h("figure", {}, h("figcaption", {}, name), picture);
}

/**
 * @param {State} state
 * @param {string} site
 * @param {SiteHistory} [past]
 */
function history(state, site, past) {
  const last = state.query.get("last_s") ?? "0";
  const choices = spanChoices(spans, Number(last), (last_s) => link({ site, last_s }));
  const results = table(
    ["Time", "Test", "Status", "Result", "Usual", "Other traffic", "Why", "Route"],
    past?.results ?? [],
    (r) => [
      `${r.test} ${r.time}`,
      moment(r.time),
      r.test,
      health(r.status),
      h("span", { class: "figure" }, measured(r)),
      h("span", { class: "figure" }, figure(r.usual_goodput_bps, r.usual_rtt_s)),
      rate(r.other_traffic_bps < 1e6 ? 0 : r.other_traffic_bps),
      [...prose(r.reason ?? ""), h("small", {}, r.limit ? `${r.limit.cause}: ${r.limit.evidence}` : "")],
      h("small", {}, r.route?.join(" › ") ?? ""),
    ],
    h("p", { class: "quiet" }, past ? "There are none in this time." : ""),
  );
  const key = h(
    "p",
    { class: "key" },
    "The line is the mean, and the band the range. ",
    h("span", { class: "busy" }, "● dropped"),
    " ● competed with other traffic ",
    h("span", { class: "bad" }, "❙ failed"),
  );
  const charts = h("div", { class: "charts" }, past?.drawings.map(chart));
  const rest = state.query.has("results")
    ? prose("`lightpath campaign report FILE --results` lists all.")
    : h("a", { href: link({ site, last_s: last, results: "100" }) }, "Show more");
  const more = past?.more_results && h("p", { class: "quiet more" }, "These are only the latest of each test. ", rest);
  return [card(site, choices, charts, key), card("Latest results", results, more)];
}

/** @param {State} state */
export function sitesView(state) {
  const site = state.query.get("site");
  if (site) return history(state, site, /** @type {SiteHistory | undefined} */ (state.detail));
  return state.detail ? list(state, /** @type {Sites} */ (state.detail)) : [];
}

/** @param {URLSearchParams} query */
export const sitesRoute = (query) => (query.has("site") ? `sites/history?${query}` : "sites");
