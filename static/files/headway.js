// The dashboard's behaviour beyond htmx. Every listener is delegated, as pushes replace elements
// and the content security policy allows no inline script.
"use strict";

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  }, true);

// Outcomes

let toastTimer;

function toast(text, tone = "bad") {
  const message = one(`#toast-${tone}`).content.cloneNode(true);
  one("p", message).textContent = text;
  one("#toasts").replaceChildren(message);
  expireToast();
}

// A failure stays until it is dismissed.
function expireToast() {
  clearTimeout(toastTimer);
  const shown = one("#toasts .toast:not(.bad)");
  if (shown) toastTimer = setTimeout(() => shown.remove(), 5000);
}

let outcome = one("[data-outcome]");
outcome = outcome && { ...outcome.dataset };

function announceOutcome() {
  const now = one("[data-outcome]")?.dataset;
  const ended = now?.outcome && (now.outcome !== outcome?.outcome || now.operation !== outcome?.operation);
  if (ended) toast(now.outcome, now.tone);
  if (now) outcome = { ...now };
}

on("click", "[data-dismiss]", (button) => button.closest(".toast").remove());
on("click", "[data-denied]", (button) => toast(button.dataset.denied));
on("click", "[data-copy]", (button) => {
  const text = document.getElementById(button.dataset.copy).textContent;
  const failed = () => toast("The browser did not allow copying. It needs HTTPS or localhost.");
  if (navigator.clipboard) navigator.clipboard.writeText(text).then(() => toast("Copied.", "ok"), failed);
  else failed();
});

// Requests

document.addEventListener("htmx:before:request", ({ detail: { ctx } }) => ctx.sourceElement.setAttribute("aria-busy", "true"));
document.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => ctx.sourceElement.removeAttribute("aria-busy"));
document.addEventListener("htmx:error", ({ detail }) => detail.ctx && toast("Headway did not answer. Check the connection and try again."));

// htmx would swap in any answer, a proxy's error page or the sign-in page too.
document.addEventListener("htmx:after:request", (event) => {
  const { response, text, select } = event.detail.ctx;
  if (response.status === 401 || response.raw.redirected) {
    event.preventDefault();
    showSignedOut();
  } else if (response.status >= 400 && !text.includes(select ? 'id="page"' : "<hx-partial")) {
    event.preventDefault();
    toast(response.status === 403 ? "You are not permitted to do that." : `The request failed with status ${response.status}.`);
  }
});

document.addEventListener("htmx:after:settle", ({ target }) => {
  if (target.id === "toasts") expireToast();
  settle();
});

function settle() {
  tick();
  showDialog();
  followLogs();
  countTicked();
  announceOutcome();
}

// Moving within a page: a link or filter that changes only the query morphs the page in place.

async function go(url, record) {
  const before = one(".drawer")?.id;
  if (record && url !== location.href) history[record](null, "", url);
  await htmx.ajax("GET", url, { source: "#router", target: "#page", select: "#page", swap: "outerMorph" });
  const drawer = one(".drawer");
  if (drawer && drawer.id !== before) {
    drawer.focus();
    showSelected();
  }
  if (before && !drawer) document.getElementById(before.replace("drawer", "card"))?.focus();
}

const showSelected = () => one(".card[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
const resetFilters = () => all("form[data-filter]").forEach((form) => form.reset());

on("click", "a[href]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey || link.hash || link.hasAttribute("download")) return;
  if (link.hasAttribute("data-dialog")) {
    event.preventDefault();
    openDialog(link);
  } else if (link.origin === location.origin && link.pathname === location.pathname && one("#page")) {
    event.preventDefault();
    one("dialog[open]")?.close();
    go(link.href, "pushState").then(resetFilters);
    if (link.rel) scrollTo(0, 0);
  }
});
addEventListener("popstate", () => location.hash || go(location.href).then(resetFilters));

let filterTimer;

function applyFilter(form, event) {
  event.preventDefault();
  clearTimeout(filterTimer);
  filterTimer = setTimeout(() => {
    const url = new URL(location.href);
    for (const { name } of form.elements) url.searchParams.delete(name);
    for (const [name, value] of new FormData(form)) if (value) url.searchParams.set(name, value);
    url.searchParams.delete("page");
    go(url.href, "replaceState");
  }, event.target.type === "search" ? 150 : 0);
}
on("input", "form[data-filter]", applyFilter);
on("submit", "form[data-filter]", applyFilter);

// Dialogs and menus

let opener;

// htmx drops an answer whose target has gone, and a push may take the link away meanwhile.
function openDialog(link) {
  opener = link.closest(".menu")?.firstElementChild ?? link;
  htmx.ajax("GET", link.href, { source: link, target: "#dialogs", swap: "none" });
}

function showDialog() {
  const dialog = one("#dialog");
  if (dialog && !dialog.open) dialog.showModal();
}

on("close", "#dialog", (dialog) => {
  dialog.remove();
  opener?.focus();
  opener = null;
  // The dialog's own address was opened, so the page behind it takes over.
  const behind = one("#page").dataset.view;
  if (behind && new URL(behind, location).pathname !== location.pathname) history.replaceState(null, "", behind);
});
on("click", "[data-close]", (button) => button.closest("dialog").close());
on("click", "[data-show]", (button) => showFixed(button.dataset.show));
document.addEventListener("headway:done", () => {
  one("#dialog")?.close();
  one("#bulk")?.reset();
});

function showFixed(id) {
  if (one("dialog[open]")) return;
  document.getElementById(id).showModal();
  if (id === "jump") one("#jump input").dispatchEvent(new Event("input"));
}

on("submit", "#jump form", async (form, event) => {
  event.preventDefault();
  // The list may still be that of the keystroke before.
  const input = one("input", form);
  await htmx.ajax("GET", input.getAttribute("hx-get"), { source: input });
  one("#jump li a")?.click();
});

document.addEventListener("click", ({ target }) => {
  for (const menu of all(".menu[open]")) {
    if (!menu.contains(target) || target.closest(".menu > div .button")) menu.open = false;
  }
});

// Ticked rows

const ticks = () => all("[form=bulk]");

function countTicked() {
  const count = ticks().filter((box) => box.checked).length;
  if (one("#bulk")) one("#bulk output").textContent = `${count} selected`;
  if (one("#tick-all")) one("#tick-all").checked = count > 0 && count === ticks().length;
}
on("change", "#tick-all, [form=bulk]", (box) => {
  if (box.id === "tick-all") ticks().forEach((other) => (other.checked = box.checked));
  countTicked();
});
on("reset", "#bulk", () => setTimeout(countTicked));

// Preferences

on("change", "[name=theme]", ({ value }) => {
  document.documentElement.dataset.theme = value;
  document.cookie = `headway.theme=${value}; path=/; max-age=31536000; samesite=lax`;
});
on("change", "#letter-keys", ({ checked }) => localStorage.setItem("headway.keys", checked ? "on" : "off"));
const lettersOn = () => localStorage.getItem("headway.keys") !== "off";

// The connection. The server sends something every 5 s, so silence means that it is lost.

const silence = 12000;
const link = { heard: Date.now(), tried: Date.now(), closed: 0, frozen: 0, signedOut: false };
const socket = () => one("[hx-ws\\:connect]");

function freeze(banner) {
  link.frozen ||= link.heard;
  document.documentElement.dataset.offline = "";
  one("#offline time").textContent = new Date(link.frozen).toLocaleTimeString();
  for (const ribbon of all(".connection")) ribbon.hidden = ribbon.id !== banner;
}

function showSignedOut() {
  link.signedOut = true;
  one("dialog[open]")?.close();
  freeze("signed-out");
}

async function reconnect() {
  link.tried = Date.now();
  htmx.process(socket(), true);
  // A refused handshake does not say why, so ask with a plain request.
  const answer = await fetch(socket().getAttribute("hx-ws:connect"), { signal: AbortSignal.timeout(4000) }).catch(() => null);
  if (answer?.status === 401 || answer?.redirected) showSignedOut();
}

function watchConnection() {
  if (!socket() || document.hidden || link.signedOut) return;
  const now = Date.now();
  const lost = now - link.heard > silence || (link.closed && now - link.closed > 1500);
  if (!lost) return;
  freeze("offline");
  if (now - link.tried > 5000) reconnect();
}

document.addEventListener("htmx:ws:before:message:incoming", () => {
  Object.assign(link, { heard: Date.now(), closed: 0, frozen: 0, signedOut: false });
  delete document.documentElement.dataset.offline;
  for (const ribbon of all(".connection")) ribbon.hidden = true;
});
document.addEventListener("htmx:ws:after:message:incoming", () => (document.documentElement.dataset.live = ""));
document.addEventListener("htmx:ws:close", ({ detail }) => {
  delete document.documentElement.dataset.live;
  if (detail.code === 4401) showSignedOut();
  else if (detail.reason === "closed") link.closed ||= Date.now();
});
// A hidden tab has no socket by design, so its silence starts when it is shown.
document.addEventListener("visibilitychange", () => link.frozen || Object.assign(link, { heard: Date.now(), closed: 0 }));
addEventListener("pageshow", (event) => event.persisted && socket() && reconnect());

// Clocks

function span(seconds, exact) {
  const units = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];
  const first = units.findIndex(([, size]) => seconds >= size || size === 1);
  const [[name, size], next] = units.slice(first);
  const rest = exact && next ? Math.floor((seconds % size) / next[1]) : 0;
  return `${Math.floor(seconds / size)} ${name}` + (rest ? ` ${rest} ${next[0]}` : "");
}

const clocks = {
  ago: (seconds) => (seconds < 5 ? "just now" : `${span(seconds)} ago`),
  elapsed: (seconds) => span(Math.max(seconds, 0), true),
  until: (seconds) => (seconds > -1 ? "any moment" : `in ${span(-seconds, true)}`),
  at: (seconds, date) => date.toLocaleString([], { dateStyle: seconds > 43200 ? "medium" : undefined, timeStyle: "medium" }),
};

function tick() {
  const now = link.frozen || Date.now();
  for (const time of all("time[data-clock]")) {
    const date = new Date(time.dateTime);
    const text = clocks[time.dataset.clock]((now - date) / 1000, date);
    if (time.textContent !== text) time.textContent = text;
  }
}
on("pointerover", "time[data-clock]", (time) => (time.title = new Date(time.dateTime).toLocaleString()));

// Logs

const maxLines = 5000;
const streams = new Map();
const logFilter = (pane) => (pane.closest(".drawer") && one("#log-filter")?.value.toLowerCase()) || "";

function appendLines(pane, lines) {
  const filter = logFilter(pane);
  appendToLog(pane, lines.slice(-maxLines).map((text) =>
    Object.assign(document.createElement("span"), { textContent: text + "\n", hidden: !text.toLowerCase().includes(filter) })));
}

function appendToLog(pane, elements) {
  const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 24;
  pane.append(...elements);
  while (pane.childElementCount > maxLines) pane.firstElementChild.remove();
  if (atEnd) pane.scrollTop = pane.scrollHeight;
}

async function readLog(pane, signal) {
  const answer = await fetch(pane.dataset.log, { signal });
  if (answer.status === 401 || answer.redirected) return showSignedOut();
  if (!answer.ok) return endLog(pane, await answer.text());
  const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    appendLines(pane, lines);
  }
  appendLines(pane, [rest].filter(Boolean));
  endLog(pane, "End of the log.");
}

// A container that restarts, or has yet to start, has more to say later.
function endLog(pane, why) {
  const end = one("#log-end").content.firstElementChild.cloneNode(true);
  end.prepend(why);
  appendToLog(pane, [end]);
}
on("click", "[data-reread]", (button) => {
  const pane = button.closest("[data-log]");
  pane.replaceChildren();
  pane.focus();
  streams.delete(pane);
  followLogs();
});

function followLogs() {
  for (const [pane, stream] of streams) {
    if (pane.isConnected) continue;
    stream.abort();
    streams.delete(pane);
  }
  for (const pane of all("[data-log]")) {
    if (streams.has(pane) || pane.closest("details:not([open])")) continue;
    const stream = new AbortController();
    streams.set(pane, stream);
    readLog(pane, stream.signal).catch(() => endLog(pane, "The connection was lost."));
  }
}
on("toggle", "details", followLogs);
on("input", "#log-filter", () => {
  const pane = one(".drawer [data-log]");
  for (const line of all(":scope > span", pane)) line.hidden = !line.textContent.toLowerCase().includes(logFilter(pane));
});

// Keys. None of them changes the cluster.

function step(elements, by) {
  const at = elements.findIndex((element) => element === document.activeElement);
  elements[Math.max(0, Math.min(elements.length - 1, at + by))]?.focus();
}

function moveInTree(card, key) {
  const item = card.closest("li");
  if (key === "ArrowLeft") return one(".card", item.parentElement.closest("li") ?? item).focus();
  if (key === "ArrowRight") return one(":scope > ul .card", item)?.focus() ?? one(":scope > .node > .toggle[aria-expanded=false]", item)?.click();
  // Side by side, up and down stay in a column.
  const left = (element) => element.getBoundingClientRect().left;
  const column = getComputedStyle(item).display === "flex";
  step(all(".tree .card").filter((other) => !column || Math.abs(left(other) - left(card)) < 100), key === "ArrowDown" ? 1 : -1);
}

const letters = {
  "/": () => (one("main input[type=search]") ? one("main input[type=search]").focus() : showFixed("jump")),
  "?": () => showFixed("help"),
  j: () => step(all("[data-row], .tree .card"), 1),
  k: () => step(all("[data-row], .tree .card"), -1),
  s: () => one("#sync")?.click(),
};

function escape() {
  const menu = one(".menu[open]");
  if (!menu) return one("#close-drawer")?.click();
  menu.open = false;
  menu.firstElementChild.focus();
}

function keyAction({ key, target, ctrlKey, metaKey, altKey }) {
  if ((ctrlKey || metaKey) && key === "k") return () => showFixed("jump");
  if (ctrlKey || metaKey || altKey) return null;
  if (target.closest("#jump") && (key === "ArrowDown" || key === "ArrowUp")) return () => step(all("#jump input, #jump li a"), key === "ArrowDown" ? 1 : -1);
  if (one("dialog[open]")) return null;
  if (key === "Escape") return one(".menu[open], .drawer") && escape;
  if (target.matches(".card") && key.startsWith("Arrow")) return () => moveInTree(target, key);
  if (target.matches("input:not([type=checkbox]), textarea, select")) return null;
  return lettersOn() && Object.hasOwn(letters, key) ? letters[key] : null;
}

document.addEventListener("keydown", (event) => {
  const action = keyAction(event);
  if (!action) return;
  event.preventDefault();
  action();
});

one("#letter-keys").checked = lettersOn();
settle();
showSelected();
setInterval(() => {
  watchConnection();
  tick();
}, 1000);
