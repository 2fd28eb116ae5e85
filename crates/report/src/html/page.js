"use strict";
const [filters, words, kind, severity, shown] = ["filters", "words", "kind", "severity", "shown"].map((id) =>
  document.getElementById(id),
);
const findings = [...document.querySelectorAll(".finding")].map((card) => ({
  card,
  text: card.textContent.toLowerCase(),
}));

function applyFilters() {
  const wanted = words.value.toLowerCase().split(/\s+/);
  for (const { card, text } of findings) {
    card.hidden = !(
      ["", card.dataset.kind].includes(kind.value) &&
      ["", card.dataset.severity].includes(severity.value) &&
      wanted.every((word) => text.includes(word))
    );
  }
  shown.value = `${findings.filter(({ card }) => !card.hidden).length} of ${findings.length} shown`;
}

if (filters) {
  filters.hidden = false;
  filters.addEventListener("input", applyFilters);
  applyFilters();
}

// A link from the table of leaks must reach its finding even when that is folded or filtered out.
for (const link of document.querySelectorAll("#leaks a")) {
  link.addEventListener("click", () => {
    const card = document.querySelector(link.hash);
    if (card.hidden) {
      words.value = kind.value = severity.value = "";
      applyFilters();
    }
    card.open = true;
  });
}
