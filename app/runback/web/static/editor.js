// The scenario editor. What is typed is kept for this tab, so that a reload or a sign-in does not lose it.
"use strict";

const editor = () => document.querySelector("form.editor");
const copyOf = (name) => `runback-draft:${name}`;

function keepCopy() {
  const form = editor();
  const isEdited = [...form.querySelectorAll("textarea")].some((box) => box.value !== box.defaultValue);
  try {
    if (!isEdited && !form.hasAttribute("data-unsaved")) return sessionStorage.removeItem(copyOf(form.dataset.name));
    sessionStorage.setItem(copyOf(form.dataset.name), JSON.stringify(Object.fromEntries(new FormData(form))));
  } catch {
    // Storage is full or turned off. The text is still in the boxes.
  }
}

// The version that the text was typed over comes back with it, so saving still merges with the file.
function restoreCopy() {
  const form = editor();
  const { opened, ...boxes } = JSON.parse(sessionStorage.getItem(copyOf(form.dataset.name)) ?? "{}");
  const typed = Object.entries(boxes).filter(([name]) => name !== "aside");
  if (typed.every(([name, text]) => form.elements[name]?.value === text)) return;
  if (typed.every(([name]) => form.elements[name])) {
    for (const [name, text] of typed) form.elements[name].value = text;
    form.elements.opened.value = opened;
    // These are about the text on disk.
    for (const element of form.querySelectorAll("#score, #job, .warning, #mistake")) element.hidden = true;
  } else {
    const aside = form.querySelector("#restored textarea");
    aside.value = typed.map(([, text]) => text).join("");
    aside.hidden = false;
  }
  form.querySelector("#restored").hidden = false;
}

function showEditor() {
  const saved = document.querySelector("[data-saved]");
  if (saved && location.search.includes("saved=")) {
    sessionStorage.removeItem(copyOf(saved.dataset.saved));
    // Or a reload would say "Saved" again, and drop what was typed since.
    history.replaceState(null, "", location.pathname);
  }
  if (editor()) editor().hasAttribute("data-unsaved") ? keepCopy() : restoreCopy();
}

document.addEventListener("input", () => editor() && keepCopy());
document.addEventListener("runback:shown", showEditor);
document.addEventListener("click", (event) => {
  if (event.target.id === "discard") {
    sessionStorage.removeItem(copyOf(editor().dataset.name));
    editor().reset();
    location.reload();
  }
  const link = event.target.closest("a[data-select]");
  if (link) {
    event.preventDefault();
    const box = document.querySelector(link.hash);
    box.dataset.line = link.dataset.select;
    selectMistake(box);
  }
});
showEditor();
