/** @import {Child, Described} from "./dom.js" */
/** @import {Mesh, Overview} from "./api.js" */
import { h } from "./dom.js";
import { localise, localTime } from "./format.js";

/**
 * What every view is drawn from. filter is the search, and names are those of all hosts and sites, both in lower case.
 * detail is the answer to the view's own question.
 * waiting has the changes that are on their way, and refusals says by subject why the last was not made.
 * @typedef {{filter: string, names: Set<string>, picked: string, query: URLSearchParams, stale: boolean,
 *   detail?: unknown, waiting: Set<string>, refusals: Map<string, string>}} Common
 * @typedef {Common & {fabric: Overview}} State
 * @typedef {Common & {mesh: Mesh, watchedMs: number}} MeshState
 */

const mostRows = 300;

/** @param {string} time */
export const moment = (time) => h("time", { datetime: time }, localTime(time));

/** @param {string} end */
export const hostOf = (end) => end.split("/")[0];

/**
 * The whole name of a host finds only that host. Anything else finds parts of names, and the starts of words.
 * @param {Common} state
 * @param {(string | undefined)[]} ends hosts, or ports as host/port
 * @param {(string | undefined)[]} [texts]
 */
export function matches({ filter, names }, ends, texts = []) {
  if (names.has(filter)) return ends.some((end) => hostOf(end ?? "").toLowerCase() === filter);
  /** @param {string} text */
  const spaced = (text) => ` ${text.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ")}`.replace("  ", " ");
  return (
    !filter || ends.some((end) => end?.toLowerCase().includes(filter)) || texts.some((text) => spaced(text ?? "").includes(spaced(filter)))
  );
}

/**
 * @param {"good" | "busy" | "bad" | "plain"} tone
 * @param {string} text
 */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/**
 * @param {Common} state
 * @param {string} title
 * @param {string} advice
 */
export function empty(state, title, advice) {
  const lines = state.filter ? [`Nothing here matches “${state.filter}”`, "Clear the search to see all."] : [title, advice];
  return h("div", { class: "empty" }, h("strong", {}, lines[0]), h("p", {}, prose(lines[1])));
}

/**
 * @param {string} title
 * @param {...Child} children
 */
export const card = (title, ...children) => h("section", { class: "card" }, h("h2", {}, title), ...children);

/** @param {string[][]} figures each has its text, its label and perhaps a tone */
export const headline = (figures) =>
  h(
    "div",
    { class: "figures" },
    figures.map(([text, label, tone]) => h("div", { class: "card" }, h("strong", {}, h("span", { class: tone }, text)), label)),
  );

/**
 * On a narrow screen each row is a block, and each cell shows its own heading.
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
    return h("tr", { "data-key": String(key) }, ...cells.map((cell, i) => h("td", { "data-heading": headings[i] }, h("div", {}, cell))));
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
export function button(state, action, subject, text) {
  const waiting = state.waiting.has(`${action} ${subject}`);
  return (
    state.fabric.may_change && h("button", { type: "button", "data-action": action, "data-subject": subject, "aria-busy": waiting }, text)
  );
}

/**
 * Any message goes through this. It has commands and keys between backticks, and times in UTC.
 * @param {string} message
 */
export const prose = (message) =>
  localise(message)
    .split("`")
    .map((text, i) => (i % 2 ? h("code", {}, text) : text));

/**
 * Links that differ in last_s, which is how far a view looks back.
 * @param {Record<string, number>} spans
 * @param {number} current
 * @param {(last: string) => string} link
 */
export const spanChoices = (spans, current, link) =>
  h(
    "nav",
    { class: "spans", "aria-label": "How far back" },
    Object.entries(spans).map(([text, last]) => h("a", { href: link(String(last)), "aria-current": last === current && "page" }, text)),
  );
