/**
 * The parts of the API's replies that the page uses. /openapi.json has all of them.
 * @typedef {{name: string, connected: boolean, no_agent: boolean, address: string, ports: string[]}} Host
 * @typedef {{name: string, reachable: boolean, port_count: number, setup_s: number}} Switch
 * @typedef {{switch: string, ports: number[], ends: string[], state: string, rate_bps: number, speed_bps: number, age_s: number,
 *   why: string, lost?: boolean, booking?: number, recent_bps?: number[]}} Circuit
 * @typedef {{id: number, ends: string[], start: string, end?: string, author: string, note?: string, state: string, why: string}} Booking
 * @typedef {{code: string, cause: string, remedy: string}} Warning
 * @typedef {{switch: string, port: number, label: string, end: string, source: string, found?: string, no_agent: boolean}} Cable
 * @typedef {{host: string, peer: string, flow: string, rate_bps: number, moved: boolean, waiting: boolean, why: string}} Elephant
 * @typedef {{id: number, time: string, kind: string, what: string, switch?: string, ports?: number[], ends?: string[],
 *   reason?: string, author?: string}} Entry
 * @typedef {{listen: string, leads: boolean, leader?: string, hosts: Host[], switches: Switch[], circuits: Circuit[], bookings: Booking[],
 *   warnings: Warning[], cabling: Cable[], elephants: Elephant[], events: Entry[], may_change: boolean, has_campaign: boolean}} Overview
 * @typedef {{test: string, time: string, status: string, reason?: string, goodput_bps?: number, rtt_s?: number, loss_ratio?: number,
 *   usual_goodput_bps?: number, usual_rtt_s?: number, other_traffic_bps: number, limit?: {cause: string, evidence: string},
 *   moved?: boolean, route?: string[]}} Result
 * @typedef {{name: string, host: string, health: string, tests: {name: string, health: string, latest?: Result}[]}} Site
 * @typedef {{sites: Site[], totals: {test: string, goodput_bps: number, at_once: boolean}[]}} Sites
 * @typedef {{name: string, paths: {class: string, d: string}[], labels: {x: number, y: number, anchor: string, text: string}[]}} Drawing
 * @typedef {{drawings: Drawing[], results: Result[]}} SiteHistory
 */

/** The controller's answer, when that is no. */
export class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem("token", value.trim()),
  forget: () => sessionStorage.removeItem("token"),
};

/**
 * @param {string} method
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<unknown>}
 */
export async function call(method, route, body) {
  const response = await fetch(`api/v1/${route}`, {
    method,
    // A header cannot hold every character, and a token that has others is simply wrong.
    headers: {
      Authorization: `Bearer ${token.get()?.replace(/[^ -~]/g, "?")}`,
      "Content-Type": "application/json",
      "Lightpath-User": sessionStorage.getItem("user") || "a browser",
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(5000),
  });
  const reply = await response.json();
  if (!response.ok) {
    throw new Refusal(response.status, reply.detail === "validation failed" ? reply.errors[0].message : reply.detail);
  }
  return reply;
}
