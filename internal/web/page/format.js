/** Numbers and times, as people read and write them. */

/**
 * @param {number} value
 * @param {number} base
 * @param {string[]} units
 */
function scaled(value, base, units) {
  const step = Math.min(units.length - 1, Math.floor(Math.log(Math.max(1, value * 1.0005)) / Math.log(base)));
  const amount = value / base ** step;
  return value === 0 ? "–" : `${amount >= 100 ? Math.round(amount) : Number(amount.toPrecision(3))}\u00a0${units[step]}`;
}

/** @param {number} bits */
export const rate = (bits) => scaled(bits, 1000, ["b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"]);

/** @param {number} bytes */
export const size = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)}\u00a0ms`;
  if (seconds < 120) return `${Math.round(seconds)}\u00a0s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)}\u00a0min` : `${Number((seconds / 3600).toPrecision(seconds < 36e4 ? 2 : 4))}\u00a0h`;
}

/** @type {Record<string, number>} */
const secondsIn = {
  s: 1,
  sec: 1,
  second: 1,
  m: 60,
  min: 60,
  minute: 60,
  h: 3600,
  hr: 3600,
  hour: 3600,
  d: 86400,
  day: 86400,
  w: 604800,
  week: 604800,
};

/**
 * Reads a length of time such as "90 min" or "1d 2.5h" into seconds, or gives NaN.
 * @param {string} text
 */
export function parseDuration(text) {
  let seconds = 0;
  const rest = text.toLowerCase().replace(/(\d+(?:\.\d+)?)\s*([a-z]+)/g, (_, number, unit) => {
    seconds += Number(number) * secondsIn[unit.length > 2 ? unit.replace(/s$/, "") : unit];
    return "";
  });
  return rest.trim() === "" ? seconds : Number.NaN;
}

const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

/** @param {string} time */
export const localTime = (time) => clock.format(new Date(time));

/**
 * The controller words times in UTC.
 * @param {string} text
 */
export const localise = (text) =>
  text.replace(/\b\d{4}-\d\d-\d\dT[\d:.]+Z/g, (time) => (Number.isNaN(Date.parse(time)) ? time : localTime(time)));
