// Numbers and times as people read them. Times are in seconds since 1970.

import { status } from "./state.js";

const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

export const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 1 });

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Of GPUs, or of CPUs in a cluster that has none. */
export const amount = (value) => count(value, status.unit.slice(0, -1));

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const seconds = (timestamp) => Date.parse(timestamp) / 1000;

export const sentence = (text) => text[0].toUpperCase() + text.slice(1);

/** Such as "45s", "12m" or "3h 20m". */
export function duration(length) {
  const index = UNITS.findIndex(([, size]) => length >= size);
  if (index < 0) return "0s";
  const [unit, size] = UNITS[index];
  const rest = index < 2 ? Math.floor((length % size) / UNITS[index + 1][1]) : 0;
  return `${Math.floor(length / size)}${unit}${rest ? ` ${rest}${UNITS[index + 1][0]}` : ""}`;
}

export const age = (time) => duration(status.now - time);

export const until = (time) => (time > status.now ? `in ${duration(time - status.now)}` : "overdue");

/** In the browser's time zone, with the date unless it is today. */
export function clock(time) {
  const moment = new Date(time * 1000);
  const today = moment.toDateString() === new Date(status.now * 1000).toDateString();
  const date = today ? {} : { month: "short", day: "numeric" };
  return moment.toLocaleString("en", { ...date, hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
}
