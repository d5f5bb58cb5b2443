/** @import {Part} from "./dom.js" */
/** @import {MeshState, State} from "./parts.js" */
import { h } from "./dom.js";
import { fabricView } from "./fabric.js";
import { historyRoute, historyView } from "./history.js";
import { bookingsView, cablingView, elephantsView, eventsView } from "./lists.js";
import { hostsView, meshView } from "./mesh.js";
import { card } from "./parts.js";
import { setUpView } from "./setup.js";
import { sitesRoute, sitesView } from "./sites.js";
import { alerts, meshWarningsView, warningsView } from "./warnings.js";

/**
 * route is that of a view's own question, whose answer is the state's detail.
 * @template S
 * @typedef {{title: string, draw: (state: S) => Part[], route?: (query: URLSearchParams) => string}} View
 */

/** @param {State} state */
function standbyView(state) {
  const { fabric } = state;
  if (!fabric.leader)
    return [
      card("No controller leads", h("p", {}, "Existing circuits keep carrying traffic. No new circuit or booking can be made.")),
      alerts(state, fabric.warnings),
    ];
  const link = /^https?:\/\//.test(fabric.leader_url ?? "") && h("a", { href: fabric.leader_url }, "Open the leader's page");
  return [
    card(
      "This controller stands by",
      h("p", {}, "It does not see the fabric, and takes over if the leader fails."),
      h("p", {}, `The leader is ${fabric.leader}. `, link),
    ),
  ];
}

/** @type {Record<string, View<MeshState>>} */
export const agentViews = {
  mesh: { title: "Mesh", draw: meshView, route: () => "history" },
  history: { title: "History", draw: historyView, route: historyRoute },
  hosts: { title: "Hosts", draw: hostsView },
  warnings: { title: "Warnings", draw: meshWarningsView },
};

/**
 * @param {State["fabric"]} fabric
 * @returns {Record<string, View<State>>}
 */
export function controllerViews(fabric) {
  const sites = fabric.has_campaign && { sites: { title: "Sites", draw: sitesView, route: sitesRoute } };
  const warnings = { title: "Warnings", draw: warningsView };
  if (!fabric.leads) return { fabric: { title: "Standby", draw: standbyView }, ...sites, warnings };
  return {
    fabric: { title: "Fabric", draw: fabricView },
    elephants: { title: "Elephants", draw: elephantsView },
    bookings: { title: "Bookings", draw: bookingsView },
    cabling: { title: "Cabling", draw: cablingView },
    ...sites,
    events: { title: "Events", draw: eventsView },
    warnings,
    setup: { title: "Add a host", draw: setUpView },
  };
}
