"use strict";
const one = (selector) => document.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byData = (name) => new Map(all(`noscript[data-${name}]`).map((element) => [element.dataset[name], element]));

const sources = byData("cell");
const charts = byData("charts");
const tiles = all("#matrix a");
const filters = all("[data-filter]");
const pane = one("#pane");
const search = one("#search");

function chosenKey() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return "";
  }
}

async function markupOf(source) {
  if (!source?.dataset.compressed) return source?.textContent ?? "";
  const bytes = Uint8Array.from(atob(source.dataset.compressed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

async function showChosen() {
  const key = chosenKey();
  const source = sources.get(key);
  const parts = await Promise.all([source, charts.get(source?.dataset.case)].map(markupOf));
  if (key !== chosenKey()) return;
  // Every text in these was escaped when the page was written.
  one("#shown").innerHTML = parts.join("");
  pane.hidden = !source;
  document.body.classList.toggle("open", Boolean(source));
  for (const link of all("a[data-key]")) link.classList.toggle("chosen", link.dataset.key === key);
  if (source) {
    pane.scrollTop = 0;
    pane.focus({ preventScroll: true });
  }
}

function applyFilters() {
  const words = search.value.toLowerCase().split(/\s+/);
  const marks = filters.filter((button) => button.ariaPressed === "true").map((button) => button.dataset.filter);
  const kept = new Set();
  for (const tile of tiles) {
    const marked = !marks.length || tile.dataset.marks.split(" ").some((mark) => marks.includes(mark));
    tile.hidden = !(marked && words.every((word) => tile.title.toLowerCase().includes(word)));
    if (!tile.hidden) kept.add(tile.dataset.key);
  }
  for (const row of all("#matrix tbody tr")) row.hidden = !row.querySelector("a:not([hidden])");
  for (const link of all("#problems a")) link.hidden = !kept.has(link.dataset.key);
  one("#problems")?.toggleAttribute("hidden", !one("#problems a:not([hidden])"));
  one("#nothing").hidden = kept.size > 0;
}

function step(by) {
  const shown = tiles.filter((tile) => !tile.hidden);
  const tile = shown[shown.findIndex((each) => each.dataset.key === chosenKey()) + by];
  if (tile) {
    location.hash = tile.hash;
    tile.scrollIntoView({ block: "nearest" });
  }
}

async function closePane() {
  const tile = one("#matrix a.chosen");
  history.pushState(null, "", location.href.split("#")[0]);
  await showChosen();
  tile?.focus({ preventScroll: true });
}

function switchTheme() {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

const keys = { j: () => step(1), k: () => step(-1), Escape: closePane, "/": () => search.focus() };
addEventListener("keydown", (event) => {
  if (event.target === search || event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
});
for (const button of filters) {
  button.addEventListener("click", () => {
    button.ariaPressed = String(button.ariaPressed !== "true");
    applyFilters();
  });
}
search.addEventListener("input", applyFilters);
one("#previous").addEventListener("click", keys.k);
one("#next").addEventListener("click", keys.j);
one("#close").addEventListener("click", closePane);
one("#theme").addEventListener("click", switchTheme);
addEventListener("hashchange", showChosen);
showChosen();
