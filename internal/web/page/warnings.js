/** @import {Warning} from "./api.js" */
/** @import {Common, MeshState, State} from "./parts.js" */
import { h } from "./dom.js";
import { badge, card, empty, matches, prose, table } from "./parts.js";

/** @typedef {Warning & {host?: string}} HostWarning */

const mostAlerts = 3;

/**
 * Leaves out those that follow from another.
 * @param {HostWarning[]} warnings
 */
const shown = (warnings) => warnings.filter((w) => !w.muted_by);

/** @type {Record<string, "bad" | "busy" | "plain">} */
const tones = { error: "bad", warning: "busy", notice: "plain" };

/**
 * Their number, in the colour of the worst.
 * @param {HostWarning[]} all
 */
export function countBadge(all) {
  const warnings = shown(all);
  const worst = Object.keys(tones).find((severity) => warnings.some((w) => w.severity === severity));
  return warnings.length > 0 && badge(tones[worst ?? "error"], String(warnings.length));
}

/**
 * A name keeps its small letter. Those of interfaces have a digit or a sign.
 * @param {Common} state
 * @param {string} text
 */
const sentence = ({ names }, text) =>
  prose(`${text.replace(/^[a-z]+(?=[ ,])/, (word) => (names.has(word) ? word : word[0].toUpperCase() + word.slice(1)))}.`);

/** @param {HostWarning} warning */
const withHost = ({ host, cause }) => (!host || cause.split(" ").includes(host) ? cause : `on ${host}, ${cause}`);

/**
 * The first few, for the view that has the picture.
 * @param {Common} state
 * @param {HostWarning[]} all
 */
export function alerts(state, all) {
  const warnings = shown(all);
  const items = warnings
    .slice(0, mostAlerts)
    .map((w) => h("li", {}, h("strong", {}, sentence(state, withHost(w))), h("p", {}, sentence(state, w.remedy))));
  const more = warnings.length > mostAlerts && h("a", { href: "#warnings" }, `${warnings.length - mostAlerts} more`);
  return h("div", { class: "alerts", role: "status" }, items.length > 0 && h("section", { class: "card" }, h("ul", {}, items), more));
}

/**
 * @param {Common} state
 * @param {HostWarning[]} warnings
 * @param {[string, string]} whenNone a title and some advice
 */
function list(state, warnings, whenNone) {
  const named = warnings.some((w) => w.host);
  // A cause names its hosts among its words.
  const found = shown(warnings).filter(
    (w) =>
      matches(state, [w.host], [w.cause, w.code]) ||
      w.cause
        .toLowerCase()
        .split(/[\s/,;:]/)
        .includes(state.filter),
  );
  const rows = table(
    ["Severity", "Code", ...(named ? ["Host"] : []), "What is wrong", "Remedy"],
    found,
    (w) => [
      `${w.host} ${w.code} ${w.cause}`,
      badge(tones[w.severity] ?? "bad", w.severity),
      h("code", {}, w.code),
      ...(named ? [w.host ?? "–"] : []),
      prose(w.cause),
      prose(w.remedy),
    ],
    state.stale ? empty(state, "Not known", "There was no warning when the last answer came.") : empty(state, ...whenNone),
  );
  return [card("Warnings", rows)];
}

/** @param {State} state */
export function warningsView(state) {
  if (!state.fabric.leads)
    return list(state, state.fabric.warnings, ["A standby does not see the fabric", "The leader's page has its warnings."]);
  const { unchecked } = state.fabric;
  if (unchecked) return list(state, state.fabric.warnings, ["No warnings so far", `Not checked: ${unchecked.join("; ")}.`]);
  return list(state, state.fabric.warnings, [
    "Nothing is wrong that the controller can see",
    "`lightpath doctor` on a host checks that host.",
  ]);
}

/** @param {MeshState} state */
export const meshWarningsView = (state) =>
  list(state, state.mesh.warnings, ["No host in reach has a warning", "A host with no working cable cannot report its warnings."]);
