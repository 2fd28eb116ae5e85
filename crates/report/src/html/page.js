"use strict";
const byId = (id) => document.getElementById(id);
const fields = ["words", "kind", "severity"].map(byId);
const cards = [...document.querySelectorAll(".finding")];
const pieces = [...byId("pieces").content.children];
const siteRows = [...document.querySelectorAll("#leaks tbody tr")];
const grouped = (number) => number.toLocaleString("en-US");
const piecesOf = (slot) => slot.dataset.pieces.split(" ").map((number) => pieces[number]);

// Copies in the pieces that are in sight, which may themselves stand for further ones.
function fill(details) {
  const isInSight = (slot) => slot.closest("details") === details;
  for (let slots; (slots = [...details.querySelectorAll("[data-pieces]")].filter(isInSight)).length; ) {
    for (const slot of slots) {
      slot.replaceWith(...piecesOf(slot).flatMap((piece) => [...piece.cloneNode(true).childNodes]));
    }
  }
}

// The text of a card or a piece without its folded frames, and the pieces that belong in it.
const contents = new Map();
function contentsOf(element) {
  if (!contents.has(element)) {
    const found = { text: "", pieces: [] };
    const read = (node) => {
      if (node.nodeType === Node.TEXT_NODE) found.text += `${node.data.toLowerCase()}\n`;
      else if (node.hasAttribute("data-pieces")) found.pieces.push(...piecesOf(node));
      else if (!node.matches(".folded, .link")) node.childNodes.forEach(read);
    };
    read(element);
    contents.set(element, found);
  }
  return contents.get(element);
}

function searchFor(word) {
  const known = new Map();
  return function has(element) {
    if (!known.has(element)) {
      const { text, pieces } = contentsOf(element);
      known.set(element, text.includes(word) || pieces.some(has));
    }
    return known.get(element);
  };
}

function addUpLeaks(shown) {
  const leaks = shown.filter((card) => card.dataset.site).sort((a, b) => b.dataset.bytes - a.dataset.bytes);
  const sites = new Map();
  for (const card of leaks) {
    const row = siteRows[card.dataset.site];
    if (!sites.has(row)) sites.set(row, { row, largest: card, blocks: 0, bytes: 0, states: new Set() });
    const site = sites.get(row);
    site.blocks += Number(card.dataset.blocks);
    site.bytes += Number(card.dataset.bytes);
    site.states.add(card.dataset.state);
  }
  const ranked = [...sites.values()].sort((a, b) => b.bytes - a.bytes);
  const omitted = ranked.splice(Number(byId("leaks").dataset.rows));
  for (const { row, largest, blocks, bytes, states } of ranked) {
    row.hidden = false;
    row.className = states.has("error") ? "error" : "note";
    row.querySelector("a").href = largest.querySelector(".link").hash;
    row.querySelector(".label").textContent = [...states].sort().join(", ");
    [row.cells[1].textContent, row.cells[2].textContent] = [grouped(blocks), grouped(bytes)];
    row.querySelector(".bar").style.width = `${(100 * bytes) / Math.max(1, ranked[0].bytes)}%`;
  }
  document.querySelector("#leaks tbody").replaceChildren(...ranked.map((site) => site.row));
  const omittedBytes = omitted.reduce((sum, site) => sum + site.bytes, 0);
  byId("omitted").value = omitted.length ? `Smaller sites: ${grouped(omitted.length)}, with ${grouped(omittedBytes)} bytes.` : "";
  byId("leaks").hidden = byId("to-leaks").hidden = !ranked.length;
}

function applyFilters() {
  const [words, kind, severity] = fields.map((field) => field.value);
  const searches = words.toLowerCase().split(/\s+/).filter(Boolean).map(searchFor);
  const shown = cards.filter((card) => {
    const passes =
      ["", card.dataset.kind].includes(kind) &&
      ["", card.dataset.severity].includes(severity) &&
      searches.every((has) => has(card));
    card.toggleAttribute("hidden", !passes);
    return passes;
  });
  byId("shown").value = `${grouped(shown.length)} of ${grouped(cards.length)} shown`;
  byId("nothing").hidden = shown.length > 0;
  byId("clear").disabled = !(words || kind || severity);
  if (siteRows.length) addUpLeaks(shown);
}

const linkedCard = () => cards.find((card) => location.hash && card.querySelector(".link").hash === location.hash);

// Each entry of the history keeps its filters, and its address names a finding only while that is in sight.
function remember() {
  const linked = linkedCard();
  document.querySelector(".linked")?.classList.remove("linked");
  if (linked && !linked.hidden) linked.classList.add("linked");
  const address = linked?.hidden ? location.href.split("#")[0] : location.href;
  history.replaceState(fields.map((field) => field.value), "", address);
}

function setFilters(values) {
  fields.forEach((field, index) => (field.value = values[index] ?? ""));
  applyFilters();
}

function arrive() {
  setFilters(history.state ?? fields.map((field) => field.value));
  const linked = linkedCard();
  if (linked) {
    if (linked.hidden) setFilters([]);
    linked.open = true;
    fill(linked);
    linked.scrollIntoView();
  }
  remember();
}

// A frame is often too narrow for its text.
for (const graph of document.querySelectorAll(".flames")) {
  const readOut = (event) => {
    const frame = event.target.closest(".flame > span");
    if (frame) graph.querySelector("output").value = frame.textContent;
  };
  for (const event of ["focusin", "pointermove"]) graph.addEventListener(event, readOut);
}

if (cards.length) {
  byId("filters").hidden = false;
  byId("filters").addEventListener("input", () => {
    applyFilters();
    remember();
  });
  byId("clear").addEventListener("click", () => {
    setFilters([]);
    remember();
  });
  document.addEventListener("toggle", (event) => event.target.open && fill(event.target), true);
  cards.filter((card) => card.open).forEach(fill);
  for (const event of ["pageshow", "popstate"]) addEventListener(event, arrive);
}
