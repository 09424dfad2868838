// j and k walk whatever the page lists, / goes to its text field, and Ctrl-Enter sends a form.
const STOPS = "a.row, a.open, #changes .line:not(.twin), .step > summary, #artifacts summary, .screen > summary";

function move(by) {
  const stops = [...document.querySelectorAll(STOPS)].filter((each) => !each.closest("[hidden], details:not([open]) > div"));
  const at = stops.indexOf(document.activeElement);
  const next = at < 0 ? stops.find((each) => each.getBoundingClientRect().top > 0) : stops[at + by];
  if (!next) return;
  if (next.matches(".line")) next.tabIndex = -1;
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest" });
}

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const command = event.ctrlKey || event.metaKey;
  if (command && key === "Enter") {
    const form = target.closest(".comment") ? document.getElementById("review") : target.form;
    return form?.querySelector("button")?.click();
  }
  if (command || event.altKey || target.matches("input, textarea, select")) return;
  if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else if (key === "/") document.querySelector("[type=search], #message")?.focus();
  else return;
  event.preventDefault();
});
