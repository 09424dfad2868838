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

const MAX_UPLOAD_BYTES = 100 * 2 ** 20;
const fileInput = () => document.getElementById("attach");
// A live page replaces its form, and the new input starts empty.
let chosenFiles = [];

function chooseFiles(files) {
  chosenFiles = files;
  const list = new DataTransfer();
  files.forEach((file) => list.items.add(file));
  if (fileInput()) fileInput().files = list.files;
}

function upload(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split(";base64,")[1] ?? "" });
    reader.onerror = reject;
    reader.readAsDataURL(file);
  });
}

/** Posts a form's values, with the content of the chosen files in place of its file input. */
async function postForm(url, body) {
  if (!("attach" in body)) return post(url, body);
  if (chosenFiles.reduce((sum, file) => sum + file.size, 0) > MAX_UPLOAD_BYTES) {
    return { problems: ["Together, the attachments pass the limit of 100 MB."] };
  }
  const attach = await Promise.all(chosenFiles.map(upload)).catch(() => null);
  return attach ? post(url, { ...body, attach }) : { problems: ["A file cannot be read. Choose it again."] };
}

document.addEventListener("change", ({ target }) => {
  if (target === fileInput()) chosenFiles = [...target.files];
});
document.addEventListener("paste", (event) => {
  const { files, types } = event.clipboardData;
  // Office programs copy a picture of the text along with the text.
  if (!files.length || types.includes("text/rtf") || !event.target.form?.contains(fileInput())) return;
  event.preventDefault();
  chooseFiles([...chosenFiles, ...files]);
});
document.addEventListener("reset", ({ target }) => target.contains(fileInput()) && chooseFiles([]));
document.addEventListener("content", () => chosenFiles.length && chooseFiles(chosenFiles));

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const body = Object.fromEntries(new FormData(form));
  form.dispatchEvent(new CustomEvent("posting", { detail: body }));
  form.ariaBusy = button.ariaBusy = true;
  const answer = await postForm(button.getAttribute("formaction") ?? form.action, body);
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
