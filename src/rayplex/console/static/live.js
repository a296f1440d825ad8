// Keeps the page up to date by asking for it again, as often as the server allows.

import { showConnection, signInLink } from "./messages.js";
import { morph } from "./morph.js";

export const SCRIPT_HEADER = "x-rayplex-console";
const RETRY_S = 1;
const TIMEOUT_MS = 15_000;
const DAY = { month: "short", day: "numeric" };
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const FORMATS = {
  time: new Intl.DateTimeFormat([], { ...DAY, ...CLOCK, second: "2-digit" }),
  minute: new Intl.DateTimeFormat([], { ...DAY, ...CLOCK }),
  clock: new Intl.DateTimeFormat([], { ...CLOCK, second: "2-digit" }),
  old: new Intl.DateTimeFormat([], { ...DAY, ...CLOCK, year: "numeric" }),
};

let etag = "";
let isDue = false;
let wake = () => {};

export function localiseTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const style = date.getFullYear() === new Date().getFullYear() ? time.dataset.style : "old";
    time.textContent = FORMATS[style].format(date);
    time.title = time.dateTime;
  }
}

export function followLog() {
  const log = document.querySelector("[data-after]");
  log?.scrollTo(0, log.scrollHeight);
}

export function refreshNow() {
  isDue = true;
  wake();
}

export async function keepFresh() {
  const leastPauseS = Number(document.body.dataset.refreshS);
  if (Number.isNaN(leastPauseS)) return;
  document.addEventListener("visibilitychange", refreshNow);
  document.addEventListener("change", ({ target }) => target.matches("[data-watch]") && refreshNow());
  let pauseS = Math.max(leastPauseS, 0.4);
  while (true) {
    await pause(pauseS);
    isDue = false;
    if (document.hidden) continue;
    try {
      pauseS = Math.max(leastPauseS, await refresh());
    } catch {
      showConnection("The server cannot be reached, so this page may be out of date. Reconnecting…");
      pauseS = RETRY_S;
    }
  }
}

async function pause(seconds) {
  if (isDue) return;
  let timer;
  await new Promise((resolve) => (timer = setTimeout((wake = resolve), 1000 * seconds)));
  clearTimeout(timer);
}

// Returns the seconds to wait before the next.
async function refresh() {
  const url = new URL(location);
  for (const field of document.querySelectorAll("[data-watch]")) url.searchParams.set(field.name, field.value);
  for (const log of document.querySelectorAll("[data-after]")) url.searchParams.set("after", log.dataset.after);
  const headers = { [SCRIPT_HEADER]: "refresh", "if-none-match": etag };
  const response = await fetch(url, { headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status === 401) {
    showConnection("You are signed out, so this page no longer updates.", signInLink());
  } else if (response.status >= 400) {
    showConnection(`This page no longer updates. ${(await response.json()).errors[""]}`);
  } else {
    if (response.ok) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      localiseTimes(fresh);
      morph(document.getElementById("page"), fresh.getElementById("page"));
      etag = response.headers.get("etag") ?? "";
    }
    showConnection(null);
  }
  return Math.max(Number(response.headers.get("x-refresh-in")), response.status >= 400 ? RETRY_S : 0);
}
