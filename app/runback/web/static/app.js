// Keys, the help overlay, live pages, and forms that outlast a lost server. Everything else works without this file.
"use strict";

const $ = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const FIELDS = "input:not([type=checkbox]), textarea, select";
const KEYS_OFF = "runback-keys-off";
// Nobody reads a conversation in this time. app.css has it too, for browsers without script.
const WARY_MS = 500;
const HEARTBEAT_MS = 10000;
const LOST = "This page has lost its server, and may be out of date. Is “runback ui” still running?";
let isLeaving = false;
let isSending = false;
let wariness = null;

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

// The second half of a double tap lands on the next page. It must stay quiet for a moment before it takes one.
function beWary() {
  clearTimeout(wariness);
  wariness = setTimeout(() => all("[data-wary]").forEach((form) => form.removeAttribute("data-wary")), WARY_MS);
}

// What went wrong with a form stays until the next one is sent. A lost server's notice goes when it is back.
const trouble = { form: "", server: "" };
function report(news) {
  Object.assign(trouble, news);
  const text = `${trouble.server} ${trouble.form}`.trim();
  if ($("#trouble").textContent !== text) $("#trouble").textContent = text;
  $("#trouble").hidden = !text;
}

// Gives null if there is no server. A gateway in front of a lost one answers without our policy.
async function ask(address, options = {}) {
  const slow = setTimeout(() => report({ server: LOST }), HEARTBEAT_MS * (options.method ? 3 : 1));
  try {
    const response = await fetch(address, options);
    const text = await response.text();
    if (response.status > 500 && !response.headers.has("content-security-policy")) throw new Error();
    report({ server: "" });
    const isPage = response.headers.get("content-type")?.startsWith("text/html");
    const page = isPage ? new DOMParser().parseFromString(text, "text/html") : null;
    const problem = page ? page.querySelector("[data-problem]")?.textContent : text;
    return { response, text, page, problem };
  } catch {
    if (!isLeaving) report({ server: LOST });
    return null;
  } finally {
    clearTimeout(slow);
  }
}

// A form is sent from here, so that the page and all that was typed in it are still there if that fails.
async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? location.href;
  isSending = true;
  button?.setAttribute("aria-busy", "true");
  report({ form: "" });
  const answer = await ask(address, { method: "POST", body, headers: { "x-runback-script": "1" } });
  const onward = answer?.response.headers.get("location");
  if (onward) return go(onward);
  stay();
  if (!answer) return report({ form: "Your change may not have been saved. The page is kept, so you can try again." });
  if (!answer.page || answer.problem) return report({ form: `That did not work. ${answer.problem}` });
  swap(answer.page);
  scrollTo(0, 0);
  $("[autofocus]")?.focus();
  show();
}

function go(address) {
  const [onward, here] = [new URL(address, location), new URL(location)];
  isLeaving = true;
  // The person may stop the next page from loading, and should then be able to go on with this one.
  setTimeout(stay, 5000);
  location.assign(onward);
  if (onward.hash && onward.pathname + onward.search === here.pathname + here.search) location.reload();
}

document.addEventListener("submit", (event) => {
  if (event.target.getAttribute("method") !== "post" || event.defaultPrevented) return;
  event.preventDefault();
  if (event.target.matches("[data-wary]")) beWary();
  else if (!isSending) send(event.target, event.submitter);
});

function stay() {
  isLeaving = isSending = false;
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

// A live page is fetched again and swapped in, with what was open and in focus left so. Any other page only
// asks whether its server is still there.
let fetched = null;
async function refresh() {
  const isLive = $("main").dataset.refresh && getSelection().isCollapsed;
  if (!document.hidden && !isSending) {
    const answer = await ask(isLive ? location.href : "/healthz");
    if (answer && isLive && !isSending) {
      if (answer.response.redirected) return go(answer.response.url);
      if (!answer.response.ok) report({ server: `This page is out of date. ${answer.problem ?? ""}` });
      else if (answer.text !== fetched) {
        fetched = answer.text;
        swap(answer.page);
        document.dispatchEvent(new Event("runback:shown"));
      }
    }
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
  setTimeout(refresh, $("main").dataset.refresh * 1000 || HEARTBEAT_MS);
}

function show() {
  all("textarea[data-line]").forEach(selectMistake);
  if ($("[data-search]")?.dataset.search) markMatches($("[data-search]").dataset.search);
  beWary();
  document.dispatchEvent(new Event("runback:shown"));
}

document.documentElement.classList.add("has-script");
// By then, the page's own scripts are listening.
document.addEventListener("DOMContentLoaded", show);
scheduleRefresh();
