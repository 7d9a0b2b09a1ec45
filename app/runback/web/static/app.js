// Keys, the help overlay and live pages. Everything else works without this file.
"use strict";

const $ = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const FIELDS = "input:not([type=checkbox]), textarea, select";
const KEYS_OFF = "runback-keys-off";
let isLeaving = false;

function moveAlongRows(step) {
  const rows = all("a.row");
  const next = rows.indexOf(document.activeElement) + step;
  rows[Math.min(Math.max(next, 0), rows.length - 1)]?.focus();
}

function showHelp() {
  const keys = all("[data-key]").map((element) => [element.dataset.key, element.dataset.help]);
  const rows = $("a.row") ? [["j", "Down the list"], ["k", "Up the list"], ["Enter", "Open"]] : [];
  const own = all("main [data-key]").length;
  const lines = [...rows, ...keys.slice(keys.length - own), ...keys.slice(0, keys.length - own)];
  $("#help dl").replaceChildren(...lines.flatMap(([key, help]) => {
    const [term, name, meaning] = ["dt", "kbd", "dd"].map((tag) => document.createElement(tag));
    name.textContent = key.replace("Control+", "Ctrl ");
    meaning.textContent = help;
    term.append(name);
    return [term, meaning];
  }));
  $("#keys-on").checked = !localStorage.getItem(KEYS_OFF);
  $("#help").showModal();
}

function foldAll(button) {
  const actions = all(".action details");
  const open = actions.some((details) => !details.open);
  for (const details of actions) details.open = open;
  button.firstChild.textContent = open ? "Fold all actions " : "Open all actions ";
}

document.addEventListener("keydown", (event) => {
  if (event.altKey || event.isComposing || $("#help").open) return;
  const isTyping = event.target.matches(FIELDS);
  if (isTyping && event.key === "Escape") return event.target.blur();
  const isChord = event.ctrlKey || event.metaKey;
  if (!isChord && (isTyping || localStorage.getItem(KEYS_OFF))) return;
  const key = isChord ? `Control+${event.key}` : event.key;
  const target = all("[data-key]").find((element) => element.dataset.key === key);
  if (target) {
    event.preventDefault();
    if (target.matches(FIELDS)) target.focus();
    // A key that is held down must not label conversations that nobody has read.
    else if (!event.repeat) target.click();
  } else if (key === "j" || key === "k") {
    moveAlongRows(key === "j" ? 1 : -1);
  }
});

document.addEventListener("click", (event) => {
  const target = event.target.closest("[id]");
  if (target?.id === "show-help") showHelp();
  if (target?.id === "fold-all") foldAll(target);
  if (target?.id === "keys-on") target.checked ? localStorage.removeItem(KEYS_OFF) : localStorage.setItem(KEYS_OFF, "1");
  if (target?.id === "to-difference") {
    event.preventDefault();
    all(".marked").at(-1).scrollIntoView({ block: "center" });
  }
});

document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (isLeaving) return event.preventDefault();
  isLeaving = true;
  event.submitter?.setAttribute("aria-busy", "true");
  // The person may stop the request, and should then be able to try again.
  setTimeout(stay, 5000);
});

function stay() {
  isLeaving = false;
  for (const button of all("[aria-busy]")) button.removeAttribute("aria-busy");
}

window.addEventListener("pageshow", stay);
window.addEventListener("beforeunload", (event) => {
  const isUnsaved = $("[data-unsaved]") || all("textarea").some((box) => box.value !== box.defaultValue);
  if (isUnsaved && !isLeaving) event.preventDefault();
});

function selectMistake(box) {
  const lines = box.value.split("\n");
  const line = Number(box.dataset.line) - 1;
  const start = lines.slice(0, line).reduce((sum, text) => sum + text.length + 1, 0);
  const text = lines[line] ?? "";
  box.focus();
  box.setSelectionRange(start + text.length - text.trimStart().length, start + text.length);
}

function markMatches(phrase) {
  const ranges = [];
  for (const element of all(".said p, .action b, .action pre")) {
    const start = element.textContent.toLowerCase().indexOf(phrase.toLowerCase());
    if (start < 0 || start + phrase.length > element.firstChild.length) continue;
    const [node, end] = [element.firstChild, start + phrase.length];
    ranges.push(new StaticRange({ startContainer: node, startOffset: start, endContainer: node, endOffset: end }));
  }
  const first = ranges[0]?.startContainer;
  for (const details of all(".action details")) details.open ||= details.contains(first ?? null);
  CSS.highlights?.set("match", new Highlight(...ranges));
}

// The page is fetched again and swapped in, with what was open and in focus left so.
let fetched = null;
async function refresh() {
  if (!document.hidden && getSelection().isCollapsed) {
    const response = await fetch(location.href).catch(() => null);
    const text = response?.ok ? await response.text() : fetched;
    if (response?.redirected) return location.assign(response.url);
    if (text !== fetched) swap(new DOMParser().parseFromString((fetched = text), "text/html"));
  }
  scheduleRefresh();
}

function swap(page) {
  const [old, fresh] = [$("main"), page.querySelector("main")];
  const focusable = (main) => [...main.querySelectorAll("a, button, summary")];
  const name = (element) => element.getAttribute("href") ?? element.textContent;
  const focused = old.contains(document.activeElement) ? name(document.activeElement) : null;
  for (const details of old.querySelectorAll("details[id]")) page.getElementById(details.id)?.toggleAttribute("open", details.open);
  old.replaceWith(fresh);
  document.title = page.title;
  focusable(fresh).find((element) => name(element) === focused)?.focus({ preventScroll: true });
}

function scheduleRefresh() {
  const seconds = $("main").dataset.refresh;
  if (seconds) setTimeout(refresh, seconds * 1000);
}

document.documentElement.classList.add("has-script");
all("textarea[data-line]").forEach(selectMistake);
if ($("[data-search]")?.dataset.search) markMatches($("[data-search]").dataset.search);
scheduleRefresh();
