// What the run page does by itself, with or without a server. It is done again whenever content arrives.
const all = (selector) => [...document.querySelectorAll(selector)];
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const firstTab = document.querySelector("#screenshots .layers") ? "#screenshots"
  : document.querySelector("#changes .file") ? "#changes" : "#timeline";
let layout = localStorage.getItem("layout") ?? "unified";

function showTab() {
  const tabs = all("#tabs > a");
  const wanted = location.hash.startsWith("#step-") ? "#timeline" : location.hash;
  const current = tabs.find((tab) => tab.hash === wanted) ?? tabs.find((tab) => tab.hash === firstTab);
  for (const tab of tabs) {
    tab.ariaCurrent = tab === current ? "page" : null;
    document.querySelector(tab.hash).hidden = tab !== current;
  }
}

function showLayout() {
  document.body.classList.toggle("split", layout === "split");
  for (const button of all("[data-layout]")) button.ariaPressed = button.dataset.layout === layout;
  if (layout !== "split") return;
  for (const line of all(".line.same:not(.twin, :has(+ .twin))")) {
    const twin = line.cloneNode(false);
    twin.classList.add("twin");
    twin.append(line.querySelector("code").cloneNode(true));
    line.after(twin);
  }
}

function showTimes() {
  for (const time of all("time")) {
    const moment = new Date(time.dateTime);
    const seconds = (Date.now() - moment) / 1000;
    const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
    const ago = unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / size), unit) : "just now";
    if (time.textContent !== ago) Object.assign(time, { textContent: ago, title: moment.toLocaleString() });
  }
}

function showSlider(slider) {
  slider.parentElement.style.setProperty("--at", `${slider.value}%`);
  slider.ariaValueText = `${slider.value}% before, ${100 - slider.value}% after`;
}

/** Both sides get one scale, also where the change made the page wider. */
function showScreens() {
  for (const slider of all(".layers input")) {
    const images = [...slider.parentElement.querySelectorAll("img")];
    const widths = images.map((image) => Number(image.getAttribute("width")));
    const widest = Math.max(...widths);
    images.forEach((image, at) => (image.style.width = `${(100 * widths[at]) / widest}%`));
    if (widest > 0) slider.closest(".compare").style.setProperty("--width", `${widest}px`);
    showSlider(slider);
  }
}

function show() {
  showScreens();
  showTab();
  showLayout();
  showTimes();
}

document.addEventListener("click", (event) => {
  const tab = event.target.closest("#tabs > a");
  const button = event.target.closest("[data-layout]");
  if (tab) {
    // Following the link would scroll the outcome out of sight.
    event.preventDefault();
    history.replaceState(null, "", tab.hash);
  }
  if (button) localStorage.setItem("layout", (layout = button.dataset.layout));
  if (tab || button) document.dispatchEvent(new Event("content"));
});
document.addEventListener("input", ({ target }) => target.matches(".layers input") && showSlider(target));
addEventListener("hashchange", show);
document.addEventListener("content", show);
setInterval(showTimes, 30_000);
show();
