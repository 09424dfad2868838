// Forms that post go as JSON, with the token. Their problems are shown in place, and nothing typed is lost.
const address = new URL(location);
if (address.searchParams.has("token")) {
  // Unlike a cookie, storage belongs to this port alone.
  localStorage.setItem("token", address.searchParams.get("token"));
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

export function element(tag, properties) {
  return Object.assign(document.createElement(tag), properties);
}

/** The server's answer. A failure has `problems`, which are HTML. */
export async function post(url, body) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}`, "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  } catch {
    return { problems: ["The server does not answer. Is <code>orchestra ui</code> still running?"] };
  }
  if (response.headers.get("Content-Type") === "application/json") return response.json();
  return { problems: [element("p", { textContent: await response.text() }).innerHTML] };
}

export function showProblems(place, problems = []) {
  place.replaceChildren(...problems.map((innerHTML) => element("p", { innerHTML })));
}

function toast(textContent) {
  const note = document.body.appendChild(element("p", { className: "toast", role: "status", textContent }));
  setTimeout(() => note.remove(), 4000);
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const body = Object.fromEntries(new FormData(form));
  form.dispatchEvent(new CustomEvent("posting", { detail: body }));
  form.ariaBusy = button.ariaBusy = true;
  const answer = await post(button.getAttribute("formaction") ?? form.action, body);
  form.ariaBusy = button.ariaBusy = null;
  // The page may have been refreshed meanwhile, and have another form in this one's place.
  const current = document.getElementById(form.getAttribute("id")) ?? form;
  showProblems(document.getElementById(form.dataset.problems) ?? current.querySelector(".problems"), answer.problems);
  if (answer.problems) return;
  if (current.dispatchEvent(new CustomEvent("posted", { detail: answer, cancelable: true }))) current.reset();
  if (answer.location) return location.assign(answer.location);
  if (button.dataset.done) toast(button.dataset.done);
  document.dispatchEvent(new Event("stale"));
});

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.matches("[data-filters]")) return;
  const chosen = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  if (form.dataset.filters === "reload") return location.assign(`${form.action.split("?")[0]}?${chosen}`);
  history.replaceState(null, "", `${location.pathname}?${chosen}`);
  document.dispatchEvent(new Event("filtered"));
});
