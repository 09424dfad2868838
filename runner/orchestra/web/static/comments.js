// Comments on lines of the diff. They are drafts in this browser until they are sent, all together.
const review = document.getElementById("review");
const drawer = `comments ${review.getAttribute("action")}`;
let comments = JSON.parse(localStorage.getItem(drawer) ?? "[]");
const boxes = new WeakMap();
const written = () => comments.filter((comment) => comment.text.trim());

function save() {
  const { length } = written();
  length ? localStorage.setItem(drawer, JSON.stringify(written())) : localStorage.removeItem(drawer);
  review.hidden = !length;
  review.querySelector("b").textContent = `${length} comment${length === 1 ? "" : "s"}`;
}

function placeOf(line) {
  const side = line.dataset.new ? "new" : "old";
  const code = line.querySelector("code").textContent;
  return { path: line.closest(".file").dataset.path, side, line: Number(line.dataset[side]), code };
}

/** The team may have moved the line since, so its text counts for more than its number. */
function lineOf({ path, side, line, code }) {
  const kind = side === "new" ? ":not(.del, .twin)" : ".del";
  const lines = document.querySelectorAll(`#changes .file[data-path="${CSS.escape(path)}"] .line${kind}`);
  const distance = (each) => Math.abs(each.dataset[side] - line);
  return [...lines].filter((each) => each.textContent === code).sort((a, b) => distance(a) - distance(b))[0];
}

function remove(comment) {
  boxes.get(comment)?.remove();
  comments = comments.filter((each) => each !== comment);
  save();
}

function boxFor(comment) {
  if (boxes.has(comment)) return boxes.get(comment);
  const box = document.getElementById("comment").content.firstElementChild.cloneNode(true);
  const field = box.querySelector("textarea");
  field.value = comment.text;
  field.oninput = () => ((comment.text = field.value), save());
  field.onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    lineOf(comment)?.focus();
    if (!field.value.trim()) remove(comment);
  };
  box.querySelector("small").textContent = `${comment.path}:${comment.line} · a draft until you send it`;
  box.querySelector("button").onclick = () => remove(comment);
  boxes.set(comment, box);
  return box;
}

/** Side by side, a comment goes under both lines of its row. */
function endOfRow(line) {
  if (line.nextElementSibling?.matches(".twin")) return line.nextElementSibling;
  return line;
}

function show() {
  const focused = document.activeElement;
  for (const comment of comments) {
    const box = boxFor(comment);
    const line = lineOf(comment);
    const before = line ? endOfRow(line) : document.querySelector("#changes > :first-child");
    if (line) line.tabIndex = -1;
    if (!box.isConnected || (line && box.previousElementSibling !== before)) before.after(box);
  }
  focused.focus({ preventScroll: true });
  save();
}

function open(line) {
  const place = placeOf(line);
  let comment = comments.find((each) => ["path", "side", "line"].every((name) => each[name] === place[name]));
  if (!comment) comments.push((comment = { ...place, text: "" }));
  show();
  boxFor(comment).querySelector("textarea").focus();
}

document.addEventListener("click", ({ target }) => target.matches("#changes .line") && open(target));
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || !["c", "Enter"].includes(event.key) || !event.target.matches("#changes .line")) return;
  event.preventDefault();
  open(event.target);
});
document.addEventListener("content", show);
review.addEventListener("posting", ({ detail }) => {
  // What is typed above the diff, and any new limits, go with the comments.
  Object.assign(detail, Object.fromEntries(new FormData(document.getElementById("talk"))), { comments: written() });
});
review.addEventListener("posted", () => document.getElementById("talk").reset());
review.addEventListener("reset", () => comments.forEach(remove));
show();
