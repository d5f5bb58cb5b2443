/** The dialogs and buttons that change bookings. */
/** @import {Booking} from "./api.js" */
import { call, Refusal, Silence } from "./api.js";
import { byId, element, h, input, render } from "./dom.js";
import { localTime, parseDuration } from "./format.js";
import { hostOf, prose } from "./parts.js";
import { refresh, store } from "./store.js";

const hourMs = 3600_000;

/** Something typed that cannot be sent. */
class Mistake extends Error {}

const fabric = () => (store.overview?.role === "controller" ? store.overview : undefined);

/** @param {string} id */
const findBooking = (id) => fabric()?.bookings.find((booking) => String(booking.id) === id);

/**
 * Makes a change, unless the same is on its way, and waits until the page shows it.
 * @param {string} key
 * @param {() => Promise<unknown>} send
 * @returns {Promise<string | undefined>} why it failed, or nothing if it is done
 */
async function change(key, send) {
  store.waiting.add(key);
  store.changed();
  try {
    await send();
    await refresh();
    return undefined;
  } catch (error) {
    if (error instanceof Mistake) return error.message;
    if (error instanceof Refusal) return `Refused: ${error.message}.`;
    if (error instanceof Silence) return "The controller did not answer. Look at Bookings before you try again.";
    throw error;
  } finally {
    store.waiting.delete(key);
  }
}

/**
 * @param {string} id
 * @param {string} [title]
 */
function open(id, title) {
  const dialog = byId(id, HTMLDialogElement);
  dialog.querySelector("form")?.reset();
  render(element(`${id}-error`), []);
  if (title) element(`${id}-title`).textContent = title;
  dialog.showModal();
}

/**
 * A dialog stays open, with its button busy, until its change is made. A refusal shows in it.
 * @param {string} id
 * @param {() => Promise<unknown>} send
 */
async function submit(id, send) {
  if (store.waiting.has(id)) return;
  const dialog = byId(id, HTMLDialogElement);
  const button = dialog.querySelector("[type=submit]");
  button?.setAttribute("aria-busy", "true");
  render(element(`${id}-error`), []);
  const failure = await change(id, send);
  button?.removeAttribute("aria-busy");
  render(element(`${id}-error`), prose(failure ?? ""));
  // It may have been closed meanwhile, and a failure must not go unseen.
  if (failure && !dialog.open && store.overview) dialog.showModal();
  if (!failure) dialog.close();
  store.changed();
}

/** @param {string} id of a field for a date and a time */
function timeIn(id) {
  const text = input(id).value;
  if (input(id).validity.badInput || (text && !/^\d{4}-/.test(text)))
    throw new Mistake("Give a whole date and time, with a year of four digits.");
  return text ? new Date(text).toISOString() : undefined;
}

async function sendBooking() {
  const length = parseDuration(input("length").value);
  if (input("length").value.trim() && !(length >= 1)) throw new Mistake("Write the length with its unit, like 90 min, 4 h or 2 d.");
  const start = timeIn("start");
  const between = [input("end-a").value.trim(), input("end-b").value.trim()];
  await call("POST", "bookings", { between, start, for_s: length || undefined, note: input("note").value });
  if (start) location.hash = "bookings";
}

/** The booking that the open dialog is about. */
let subject = "";

/** @param {Booking} booking */
const nameOf = (booking) => `booking ${booking.id} of ${booking.ends.join(" and ")}`;

/** @param {Booking} b */
const spanOf = (b) => (b.end ? `It is from ${localTime(b.start)} to ${localTime(b.end)}.` : `It is pinned from ${localTime(b.start)}.`);

/** @param {string} ends those that are known, with a space between them */
function openBooking(ends) {
  const known =
    fabric()
      ?.cabling.map((cable) => cable.end)
      .filter(Boolean) ?? [];
  render(
    element("ends"),
    [...new Set([...known.map(hostOf), ...known])].map((value) => h("option", { value })),
  );
  store.picked = "";
  open("booking");
  [input("end-a").value = "", input("end-b").value = ""] = ends.split(" ");
  // With the focus in a field that has a list, that would open over the form.
  if (ends) element("make").focus();
}

/** By the data-action of what is clicked. @type {Record<string, (subject: string) => unknown>} */
export const bookingActions = {
  book: openBooking,
  pick(host) {
    if (store.picked && store.picked !== host) openBooking(`${store.picked} ${host}`);
    else store.picked = store.picked ? "" : host;
  },
  remove(id) {
    const booking = findBooking(id);
    if (!booking) return;
    subject = id;
    const afterwards = booking.state === "up" ? " Its circuit stays until it is idle." : "";
    element("removal-text").textContent = spanOf(booking) + afterwards;
    open("removal", `Remove ${nameOf(booking)}?`);
  },
  reschedule(id) {
    const booking = findBooking(id);
    if (!booking) return;
    subject = id;
    element("ending-text").textContent = spanOf(booking);
    open("ending", `End ${nameOf(booking)}`);
    const end = new Date(booking.end ?? Math.max(Date.now(), Date.parse(booking.start)) + hourMs);
    input("until").value = new Date(end.getTime() - 60_000 * end.getTimezoneOffset()).toISOString().slice(0, 16);
  },
  async extend(id) {
    const end = findBooking(id)?.end;
    if (!end || store.waiting.has(`extend ${id}`)) return;
    // An end, and not a length, so that a request that is sent twice adds one hour.
    const later = new Date(Date.parse(end) + hourMs).toISOString();
    const failure = await change(`extend ${id}`, () => call("POST", `bookings/${id}/extend`, { end: later }));
    if (failure) store.refusals.set(id, failure);
  },
};

/** By the id of the form. @type {Record<string, () => unknown>} */
export const bookingForms = {
  "booking-form": () => submit("booking", sendBooking),
  "removal-form": () => submit("removal", () => call("DELETE", `bookings/${subject}`)),
  "ending-form": () => submit("ending", () => call("POST", `bookings/${subject}/extend`, { end: timeIn("until") })),
};
