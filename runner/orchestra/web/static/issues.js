// Lists the chosen repository's open issues when asked, and fills in the number of the one that is picked.
const fold = document.getElementById("pick"), place = document.getElementById("issues");
const { repo, issue } = document.querySelector("form.stack").elements;

async function load() {
  if (!fold.open) return;
  const asked = repo.value.trim();
  place.textContent = "Asking the forge…";
  const response = await fetch(`/issues?${new URLSearchParams({ repo: asked })}`).catch(() => null);
  const html = response?.ok ? await response.text() : "The issues could not be loaded.";
  if (asked === repo.value.trim()) place.innerHTML = html;
}

fold.addEventListener("toggle", load);
repo.addEventListener("change", load);
place.addEventListener("click", ({ target }) => {
  const picked = target.closest("[data-issue]");
  if (!picked) return;
  issue.value = picked.dataset.issue;
  for (const each of place.querySelectorAll("[data-issue]")) each.ariaPressed = each === picked;
});
