const root = document.documentElement;
const switches = document.querySelectorAll("[data-language]");

function showLanguage(language) {
  root.lang = language;
  document.title = document.querySelector("head > title").dataset[language];
  for (const button of switches) button.setAttribute("aria-pressed", button.dataset.language === language);
}

// Null for a missing value.
function sortKey(cell, numeric) {
  if (numeric) return "value" in cell.dataset ? Number(cell.dataset.value) : null;
  const text = (cell.querySelector(`[lang="${root.lang}"]`) ?? cell).textContent.trim();
  return text === "–" ? null : text;
}

function sortBy(heading) {
  const table = heading.closest("table");
  const numeric = heading.classList.contains("number");
  // The first click puts the best on top: the highest score, but the lowest rank or cost.
  const lowIsGood = !numeric || "lowIsGood" in heading.dataset;
  const before = heading.getAttribute("aria-sort");
  const ascending = before ? before === "descending" : lowIsGood;
  for (const other of heading.parentElement.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", ascending ? "ascending" : "descending");

  const order = numeric ? (a, b) => a - b : new Intl.Collator(root.lang, { numeric: true }).compare;
  for (const body of table.tBodies) {
    const rows = Array.from(body.rows, (row) => [sortKey(row.cells[heading.cellIndex], numeric), row]);
    rows.sort(([a], [b]) => (a === null || b === null ? (a === null) - (b === null) : ascending ? order(a, b) : order(b, a)));
    body.append(...rows.map(([, row]) => row));
  }
}

for (const button of switches) button.addEventListener("click", () => showLanguage(button.dataset.language));
for (const button of document.querySelectorAll("thead button")) {
  button.addEventListener("click", () => sortBy(button.parentElement));
}
const preferred = navigator.languages.map((tag) => tag.slice(0, 2)).find((code) => code === "zh" || code === "en");
showLanguage(("followBrowser" in root.dataset && preferred) || root.lang);
