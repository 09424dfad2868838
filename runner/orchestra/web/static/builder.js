// The editor: line numbers, indentation, a check after each pause in typing, and saving.
import { element, post } from "./forms.js";

const form = document.getElementById("editor");
const { text, version } = form.elements;
const gutter = form.querySelector(".gutter");
const PAUSE = 250;
let saved = text.value, faulty = [], timer, latest;

/** Each number holds a hidden copy of its line, so it is as tall as the line is when that wraps. */
function showNumbers() {
  const lines = text.value.split("\n");
  gutter.replaceChildren(...lines.map((line, at) => element("div", { textContent: line, className: faulty.includes(at + 1) ? "bad" : "" })));
}

async function check() {
  const asked = (latest = post("/builder/check", Object.fromEntries(new FormData(form))));
  const answer = await asked;
  if (asked !== latest) return;
  document.getElementById("checked").innerHTML = answer.html ?? `<div class="problems">${answer.problems.join("\n")}</div>`;
  faulty = answer.lines ?? [];
  showNumbers();
}

form.addEventListener("input", () => {
  showNumbers();
  clearTimeout(timer);
  timer = setTimeout(check, PAUSE);
});

text.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  event.preventDefault();
  const line = text.value.slice(0, text.selectionStart).split("\n").at(-1);
  const indent = line.match(/^ *(- (?=[\w-]+:))?/)[0].length + (/[:|>] *$/.test(line) ? 2 : 0);
  // Unlike setting the value, this can be undone.
  document.execCommand("insertText", false, `\n${" ".repeat(indent)}`);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  form.querySelector("button")?.click();
});

let sending;
form.addEventListener("posting", ({ detail }) => (sending = detail.text));

form.addEventListener("posted", (event) => {
  event.preventDefault();
  const isNew = !version.value;
  [saved, version.value] = [sending, event.detail.version];
  const { repo, kind, id } = Object.fromEntries(new FormData(form));
  if (isNew) location.assign(`/builder?${new URLSearchParams({ repo, kind, id })}`);
});

addEventListener("beforeunload", (event) => text.value !== saved && event.preventDefault());
showNumbers();
