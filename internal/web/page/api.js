/**
 * The parts of a controller's replies that the page uses. Its /openapi.json has all of them.
 * @typedef {{name: string, connected: boolean, no_agent: boolean, address: string, ports: string[]}} Host
 * @typedef {{name: string, reachable: boolean, port_count: number, setup_s: number}} Switch
 * @typedef {{switch: string, ports: number[], ends: string[], state: string, rate_bps: number, speed_bps: number, age_s: number,
 *   why: string, lost?: boolean, booking?: number, recent_bps?: number[]}} Circuit
 * @typedef {{id: number, ends: string[], start: string, end?: string, author: string, note?: string, state: string, why: string}} Booking
 * @typedef {{code: string, severity: string, cause: string, remedy: string, muted_by?: string}} Warning
 * @typedef {{switch: string, port: number, label: string, end: string, source: string, found?: string, no_agent: boolean,
 *   fault?: string}} Cable
 * @typedef {{host: string, peer: string, flow: string, rate_bps: number, moved: boolean, waiting: boolean, ended?: boolean,
 *   why: string}} Elephant
 * @typedef {{id: number, time: string, kind: string, what: string, switch?: string, ports?: number[], ends?: string[],
 *   reason?: string, author?: string}} Entry
 * @typedef {{role: "controller", listen: string, leads: boolean, leader?: string, leader_url?: string,
 *   hosts: Host[], switches: Switch[], circuits: Circuit[], bookings: Booking[],
 *   warnings: Warning[], unchecked?: string[],
 *   cabling: Cable[], elephants: Elephant[], events: Entry[], may_change: boolean, has_campaign: boolean}} Overview
 * @typedef {{test: string, time: string, status: string, reason?: string, goodput_bps?: number, rtt_s?: number, loss_ratio?: number,
 *   usual_goodput_bps?: number, usual_rtt_s?: number, other_traffic_bps: number, limit?: {cause: string, evidence: string},
 *   moved?: boolean, route?: string[], forward?: {delay_s?: number}, backward?: {delay_s?: number}, mtu_bytes?: number}} Result
 * @typedef {{name: string, host: string, health: string, tests: {name: string, health: string, latest?: Result}[]}} Site
 * @typedef {{sites: Site[], totals: {test: string, goodput_bps: number, at_once: boolean}[]}} Sites
 * @typedef {{name: string, paths: {class: string, d: string}[], labels: {x: number, y: number, anchor: string, text: string}[]}} Drawing
 * @typedef {{drawings: Drawing[], results: Result[], more_results?: boolean}} SiteHistory
 */

/**
 * The same of an agent's.
 * @typedef {{name: string, state: string, guests: string[], guest_count: number}} MeshHost
 * @typedef {{id: string, ends: string[], switch?: string, state: string, code?: string, speed_bps: number, send_bps: number,
 *   receive_bps: number}} MeshCable
 * @typedef {{host: string, guest: string, peer: string, flow: string, rate_bps: number, moved: boolean, why: string,
 *   cables: string[]}} Transfer
 * @typedef {{text: string, at: number[], size: number, anchor: string, turn?: number, quiet?: boolean}} Caption
 * @typedef {{kind: string, subject: string, state: string, title: string, line?: {points: number[][], width: number},
 *   box?: {centre: number[], half: number[], corner: number}, texts?: Caption[]}} Group
 * @typedef {{role: "agent", name: string, hosts: MeshHost[], cables: MeshCable[], transfers: Transfer[],
 *   warnings: (Warning & {host?: string, cable?: string})[],
 *   picture: {left: number, top: number, width: number, height: number, groups: Group[]}}} Mesh
 * @typedef {{moved_bytes: number, stayed_bytes: number, received_bytes: number, estimated_saved_s: number}} Amount
 * @typedef {Amount & {name: string, start?: string}} Share
 * @typedef {Amount & {from: string, to: string, groups: Share[], guests: Share[], services: Share[], periods: Share[], period_s: number,
 *   stayed: {reason: string, why: string, stayed_bytes: number, peers: string[]}[], transfer_count: number,
 *   transfers: {start: string, end: string, flow: string, peer: string, guest: string, service: string, moved_bytes: number,
 *     stayed_bytes: number, way: string}[],
 *   faults: {start: string, end: string, lasts: boolean, port: string, peer: string, what: string, times: number, down_s: number}[],
 *   new_cable: {why: string} | null, remarks: string[]}} Past
 */

/** The server's answer, when that is no. */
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

/** No answer came, or only one from a proxy. What was asked may have been done all the same. */
export class Silence extends Error {}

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
  const request = {
    method,
    headers: {
      // A header cannot hold every character, and a token that has others is simply wrong.
      Authorization: `Bearer ${token.get()?.replace(/[^ -~]/g, "?")}`,
      "Content-Type": "application/json",
      "Lightpath-User": encodeURIComponent(sessionStorage.getItem("user") || "a browser"),
    },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(5000),
  };
  let response;
  let reply;
  try {
    response = await fetch(`api/v1/${route}`, request);
    reply = await response.json();
  } catch {
    throw new Silence(response && `A proxy answered in its place, with status ${response.status}.`);
  }
  if (!response.ok) {
    throw new Refusal(
      response.status,
      reply.detail === "validation failed" ? reply.errors[0].message : (reply.detail ?? response.statusText),
    );
  }
  return reply;
}
