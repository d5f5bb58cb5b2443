/** @import {Child, Described} from "./dom.js" */
/** @import {Overview, SiteHistory, Sites} from "./api.js" */
import { h } from "./dom.js";

/**
 * What a view is drawn from.
 * @typedef {{fabric: Overview, filter: string, picked: string, query: URLSearchParams,
 *   sites?: Sites, siteHistory?: SiteHistory, sitesTrouble?: string}} State
 */

const mostRows = 300;

/** @param {number} bits */
export function rate(bits) {
  const step = Math.min(4, Math.floor(Math.log10(Math.max(1, bits * 1.0005)) / 3));
  return bits === 0 ? "–" : `${Number((bits / 1000 ** step).toPrecision(3))} ${["b", "kb", "Mb", "Gb", "Tb"][step]}/s`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${Math.round(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

/** @param {string} time */
export const moment = (time) => h("time", { datetime: time }, clock.format(new Date(time)));

/**
 * The controller words times in UTC.
 * @param {string} text
 */
export const localise = (text) => text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => clock.format(new Date(time)));

/** @param {string} end */
export const hostOf = (end) => end.split("/")[0];

/**
 * @param {State} state
 * @param {(string | undefined)[]} texts
 */
export const matches = (state, texts) => !state.filter || texts.some((text) => text?.toLowerCase().includes(state.filter));

/**
 * @param {"good" | "busy" | "bad" | "plain"} tone
 * @param {string} text
 */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/**
 * @param {State} state
 * @param {string} title
 * @param {string} advice
 */
export function empty(state, title, advice) {
  const lines = state.filter ? [`Nothing here matches “${state.filter}”`, "Clear the search to see all."] : [title, advice];
  return h("div", { class: "empty" }, h("strong", {}, lines[0]), h("p", {}, lines[1]));
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), ...children);

/**
 * @template T
 * @param {string[]} headings
 * @param {T[]} items
 * @param {(item: T) => [string | number, ...Child[]]} row gives a key, and then the cells
 * @param {Described} whenEmpty
 */
export function table(headings, items, row, whenEmpty) {
  if (items.length === 0) return whenEmpty;
  const rows = items.slice(0, mostRows).map((item) => {
    const [key, ...cells] = row(item);
    return h("tr", { "data-key": String(key) }, ...cells.map((cell) => h("td", {}, cell)));
  });
  return h(
    "div",
    { class: "scroll" },
    h("table", {}, h("thead", {}, h("tr", {}, ...headings.map((text) => h("th", { scope: "col" }, text)))), h("tbody", {}, rows)),
    items.length > mostRows && h("p", { class: "quiet" }, `${items.length - mostRows} more. Search for a host to see its own.`),
  );
}

/**
 * @param {State} state
 * @param {string} action
 * @param {string | number} subject
 * @param {string} text
 */
export const button = (state, action, subject, text) =>
  state.fabric.may_change && h("button", { type: "button", "data-action": action, "data-subject": subject }, text);

/**
 * Messages put commands and keys between backticks.
 * @param {string} message
 */
export const withCode = (message) => message.split("`").map((text, i) => (i % 2 ? h("code", {}, text) : text));
