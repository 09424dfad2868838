// Keeps the parts marked `data-live` current, and loads those marked `data-load` as they come near.
const feed = document.querySelector("meta[name=live]");
const offline = document.getElementById("offline");
const PAUSE = 300;
const LINE_HEIGHT = 20;
// What the server last sent for each part. The page's own copy differs, since people open and type in it.
const sent = new WeakMap();
let source, stamp = feed?.dataset.stamp, refreshing, again;

const versionOf = (part) => part.dataset.version ?? part.outerHTML.replace(/<time.*?<\/time>/g, (time) => time.split('"')[1]);
const parse = (html) => Object.assign(document.createElement("template"), { innerHTML: html }).content;
const remember = (root) => root.querySelectorAll("[data-live], .timeline > li").forEach((part) => sent.set(part, versionOf(part)));

function swap(old, fresh) {
  if (sent.get(old) === sent.get(fresh)) return;
  const focused = old.contains(document.activeElement) && document.activeElement;
  const folds = fresh.querySelectorAll("details");
  old.querySelectorAll("details").forEach((fold, at) => {
    if (fold.open && folds[at]?.className === fold.className) folds[at].open = true;
  });
  for (const typed of old.querySelectorAll("textarea[id]")) {
    const twin = fresh.querySelector(`#${typed.id}`);
    if (twin) twin.value = typed.value;
  }
  old.replaceWith(fresh);
  if (!focused) return;
  const same = focused.id ? `#${focused.id}` : focused.matches("a") ? `a[href="${CSS.escape(focused.getAttribute("href"))}"]` : "summary";
  fresh.querySelector(same)?.focus({ preventScroll: true });
}

/** Rows that have dropped out of the server's latest hundred stay, unless a gap would follow them. */
function merge(list, fresh) {
  const rows = [...fresh.querySelectorAll(":scope > [id]")];
  if (!rows.length || !document.getElementById(rows[0].id)) return swap(list, fresh);
  for (const row of rows) {
    const old = document.getElementById(row.id);
    old ? swap(old, row) : list.append(row);
  }
}

async function refresh() {
  if (refreshing) return void (again = true);
  refreshing = true;
  try {
    const response = await fetch(location.href);
    offline.hidden = response.ok;
    if (response.ok) update(new DOMParser().parseFromString(await response.text(), "text/html"));
  } catch {
    offline.hidden = false;
  }
  setTimeout(() => {
    refreshing = false;
    if (again) refresh();
    again = false;
  }, PAUSE);
}

function update(page) {
  const focused = document.activeElement;
  remember(page);
  document.title = page.title;
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const old = document.getElementById(fresh.id);
    if (old) (fresh.dataset.live === "rows" ? merge : swap)(old, fresh);
  }
  document.dispatchEvent(new Event("content"));
  // A comment's box is put back into the new diff, perhaps while someone types in it.
  if (focused.isConnected) focused.focus({ preventScroll: true });
}

/** A browser allows one host six connections, so tabs in the background give theirs up. */
function connect() {
  source?.close();
  if (!feed || document.hidden) return;
  source = new EventSource(feed.content + location.search);
  source.onerror = () => (offline.hidden = false);
  source.onmessage = ({ data }) => {
    offline.hidden = true;
    if (data !== stamp) refresh();
    stamp = data;
  };
}

async function load(place, url) {
  const response = await fetch(url).catch(() => null);
  if (!response?.ok) return void (place.textContent = "This could not be loaded. Reload the page.");
  const piece = parse(await response.text());
  remember(piece);
  place.replaceWith(piece);
  document.dispatchEvent(new Event("content"));
}

const nearby = new IntersectionObserver((seen) => {
  for (const { target } of seen.filter((each) => each.isIntersecting)) {
    nearby.unobserve(target);
    load(target, target.dataset.load);
  }
}, { rootMargin: "1200px" });

function watch() {
  for (const place of document.querySelectorAll("[data-load]:not([data-watched], details:not([open]) *)")) {
    place.dataset.watched = "";
    if (place.dataset.lines) place.style.height = `${place.dataset.lines * LINE_HEIGHT}px`;
    nearby.observe(place);
  }
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.fetch) load(target.parentElement, target.dataset.fetch);
});
document.addEventListener("toggle", watch, true);
document.addEventListener("content", watch);
document.addEventListener("stale", refresh);
document.addEventListener("filtered", () => (refresh(), connect()));
document.addEventListener("visibilitychange", connect);
addEventListener("pagehide", () => source?.close());
addEventListener("pageshow", ({ persisted }) => persisted && connect());
remember(document);
watch();
connect();
