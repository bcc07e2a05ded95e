// Form behaviour and progress polling on the upload pages.
const POLL_INTERVAL_MS = 3000;
const MAX_LISTED_FILES = 4;

/** Change an ignored column's role to "value" when another input of its table row is filled in. */
function enableMappedColumn(input) {
  const roleSelect = input.closest("tr")?.querySelector("select");
  if (roleSelect?.value === "ignore" && input !== roleSelect && input.value) roleSelect.value = "value";
}

/** Show the names of the selected files, or their count, in the drop zone. */
function showSelectedFiles(fileInput) {
  const names = [...fileInput.files].map((file) => file.name);
  const text = names.length > MAX_LISTED_FILES ? `${names.length} files` : names.join(", ");
  fileInput.nextElementSibling.textContent = text;
}

/** While a check is pending, fetch the page again and replace only the run's status. */
async function refreshRunStatus() {
  const status = document.querySelector("#run-status[data-poll]");
  if (!status) return;
  const response = await fetch(location.href).catch(() => null);
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  status.replaceWith(page.getElementById("run-status") ?? status);
}

document.addEventListener("change", ({ target }) => {
  if ("submitOnChange" in target.dataset) target.form.submit();
  enableMappedColumn(target);
  if (target.name === "files" && target.files.length) showSelectedFiles(target);
});
setInterval(refreshRunStatus, POLL_INTERVAL_MS);
