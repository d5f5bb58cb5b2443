/** What the page knows, and how it learns more. */
/** @import {Mesh, Overview} from "./api.js" */
import { call, Refusal, Silence, token } from "./api.js";

const overdueMs = 2000;
const detailMs = 3000;
const pauseMs = 5000;
const keptEvents = 1000;

export const store = {
  /** The last answer. There is none until the token has been accepted. @type {Overview | Mesh | undefined} */
  overview: undefined,
  answeredAt: new Date(),
  /** When the answers began, after any pause. */
  watchedSince: 0,
  /** While no answer comes, this says what is known of the reason. @type {string | undefined} */
  silence: undefined,
  /** Why the page asks for a token again. */
  problem: "",
  /** The answer to a view's own question. @type {{route: string, dueAt: number, answer?: unknown, trouble?: string}} */
  detail: { route: "", dueAt: 0 },
  /** A host, or a transfer. */
  picked: "",
  /** @type {Set<string>} */
  waiting: new Set(),
  /** @type {Map<string, string>} */
  refusals: new Map(),
  /** Draws the page. */
  changed: () => {},
};

/** @param {string} problem */
export function signOut(problem) {
  token.forget();
  store.overview = undefined;
  store.silence = undefined;
  store.detail = { route: "", dueAt: 0 };
  store.problem = problem;
  store.changed();
}

/** @param {number} width what the picture of a mesh may have, in pixels */
function overviewRoute(width) {
  const known = store.overview;
  if (known?.role === "agent") return `overview?width_px=${width}`;
  return `overview?after=${known?.events.at(-1)?.id ?? 0}`;
}

/** @param {Overview | Mesh} next */
function take(next) {
  const known = store.overview?.role === "controller" ? store.overview.events : [];
  if (next.role === "controller") {
    // Two questions that overlap bring some events twice.
    const seen = new Set(known.map((event) => event.id));
    next.events = [...known, ...next.events.filter((event) => !seen.has(event.id))].slice(-keptEvents);
    next.may_change &&= next.leads;
  }
  if (!store.overview || Date.now() - store.answeredAt.getTime() > pauseMs) store.watchedSince = Date.now();
  store.overview = next;
  store.silence = undefined;
  store.answeredAt = new Date();
}

/** Questions are numbered, so that a late answer does not replace a newer one. */
let asked = 0;
let settled = 0;

/** @param {number} [width] */
export async function refresh(width = 0) {
  const [asker, turn] = [token.get(), ++asked];
  const isLatest = () => asker === token.get() && turn > settled;
  const overdue = setTimeout(() => {
    if (isLatest()) store.silence ??= "";
    store.changed();
  }, overdueMs);
  try {
    const next = /** @type {Overview | Mesh} */ (await call("GET", overviewRoute(width)));
    if (isLatest()) take(next);
  } catch (error) {
    if (!(error instanceof Refusal || error instanceof Silence)) throw error;
    if (isLatest() && error instanceof Refusal && error.status === 401) return signOut(`Refused: ${error.message}.`);
    if (isLatest()) store.silence = error instanceof Refusal ? `The server says: ${error.message}.` : error.message;
  } finally {
    clearTimeout(overdue);
    settled = Math.max(settled, turn);
  }
  store.changed();
}

/** @param {string} route */
export async function refreshDetail(route) {
  if (store.detail.route === route && Date.now() < store.detail.dueAt) return;
  const started = Date.now();
  const detail = store.detail.route === route ? store.detail : { route, dueAt: 0 };
  detail.dueAt = Number.POSITIVE_INFINITY;
  store.detail = detail;
  try {
    detail.answer = await call("GET", route);
    detail.trouble = undefined;
  } catch (error) {
    if (error instanceof Refusal) detail.trouble = error.message;
  }
  // A long history is asked for less often.
  detail.dueAt = Date.now() + Math.max(detailMs, 20 * (Date.now() - started));
  store.changed();
}
