"use strict";
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byData = (name) => new Map(all(`noscript[data-${name}]`).map((element) => [element.dataset[name], element]));

const ROWS_BEFORE_FOLD = 12;
const LAYOUTS = ["", "wrapped", "wrapped symbols", "wrapped symbols scrolls"];
const THEME = "cuda-evidence-theme";
const BRANDS = /\b(?:nvidia|tesla|geforce|quadro|amd|instinct|radeon)\s+(?=\S)/g;
const sources = byData("cell");
const charts = byData("charts");
const tiles = all("#matrix a");
const filters = all("[data-filter]");
const headings = all("#matrix thead tr + tr th");
const [overview, pane, search, frame] = ["#overview", "#pane", "#search", "#frame"].map((id) => one(id));
const paneCoversPage = matchMedia("(max-width: 1099.98px)");
let openKey = "";
// The list whose link opened the cell, so that focus can go back there.
let openedFrom = frame;

// The address holds the whole view, as in #transpose/h100/cuda-13.0?q=t4&show=changed.
function readView() {
  const [path, ...query] = location.hash.slice(1).split("?");
  const parameters = new URLSearchParams(query.join("?"));
  let key = path;
  try {
    key = decodeURIComponent(path);
  } catch {
    // A damaged address names no cell, and is reported as it is.
  }
  const marks = parameters.getAll("show").filter((mark) => filters.some((button) => button.dataset.filter === mark));
  return { key, text: parameters.get("q") ?? "", marks };
}

function go(changes, { replace = false } = {}) {
  const { key, text, marks } = { ...readView(), ...changes };
  const query = new URLSearchParams([...(text ? [["q", text]] : []), ...marks.map((mark) => ["show", mark])]).toString();
  const hash = encodeURIComponent(key).replaceAll("%2F", "/") + (query && `?${query}`);
  const address = location.href.split("#")[0] + (hash && `#${hash}`);
  if (address !== location.href) history[replace ? "replaceState" : "pushState"](null, "", address);
  show();
}

function show() {
  const view = readView();
  applyFilters(view);
  one("#absent").hidden = !view.key || sources.has(view.key);
  one("#absent").textContent = `This report has no cell “${view.key}”. It may be from another run, or have been renamed.`;
  if (!one("#absent").hidden) one("#absent").scrollIntoView({ block: "nearest" });
  const key = sources.has(view.key) ? view.key : "";
  if (key !== openKey) (key ? openCell : closeCell)(key);
}

function applyFilters({ text, marks }) {
  if (search.value !== text) search.value = text;
  for (const button of filters) button.ariaPressed = String(marks.includes(button.dataset.filter));
  // A target that nothing has run on does not know its brand, and "Tesla T4" must still find it.
  const words = text.toLowerCase().replace(BRANDS, "").split(/\s+/).filter(Boolean);
  const targets = headings.map((heading) => heading.dataset.target.toLowerCase());
  const kept = new Set();
  const columns = new Set();
  for (const tile of tiles) {
    const column = tile.parentElement.cellIndex - 1;
    // A GPU's name means that GPU: "t4" must not find the case "float4".
    const names = `${tile.dataset.name} ${tile.closest("tr").dataset.kernels}`.toLowerCase();
    const matches = (word) => (targets.includes(word) ? targets[column] === word : names.includes(word));
    const marked = !marks.length || tile.dataset.marks.split(",").some((mark) => marks.includes(mark));
    tile.hidden = !(marked && words.every(matches));
    if (!tile.hidden) {
      kept.add(tile.dataset.key);
      columns.add(column);
    }
  }
  hideEmptyRowsAndColumns(columns);
  for (const list of all("[data-folds]")) filterList(list, kept);
  one("#matrix").hidden = kept.size === 0;
  one("#nothing").hidden = kept.size > 0;
  fitMatrix();
}

function hideEmptyRowsAndColumns(columns) {
  for (const row of all("#matrix tbody tr")) {
    row.hidden = !one("a:not([hidden])", row);
    all("td", row).forEach((cell, column) => (cell.hidden = !columns.has(column)));
  }
  headings.forEach((heading, column) => {
    heading.hidden = !columns.has(column);
    heading.style.width = `${99 / columns.size}%`;
  });
  for (const group of all("#matrix [scope=colgroup]")) {
    const span = headings.filter((heading) => !heading.hidden && heading.dataset.target === group.dataset.target).length;
    group.hidden = span === 0;
    group.colSpan = span || 1;
  }
}

// A long list shows its first rows, and a button that says how many there are.
function filterList(list, kept) {
  const rows = all("[data-cells]", list);
  const matching = rows.filter((row) => JSON.parse(row.dataset.cells).some((key) => kept.has(key)));
  // Twelve cells with one cause must not hide a thirteenth that has another.
  const findings = matching.map((row) => one(":scope > b + span", row)?.textContent ?? row);
  const distinct = matching.filter((_, index) => findings.indexOf(findings[index]) === index);
  const first = [...new Set([...distinct, ...matching])].slice(0, ROWS_BEFORE_FOLD);
  const shown = new Set("unfolded" in list.dataset ? matching : first);
  for (const row of rows) row.hidden = !shown.has(row);
  const section = list.closest("section");
  section.hidden = matching.length === 0;
  const total = rows.length.toLocaleString("en");
  one(".count", section).textContent = matching.length < rows.length ? `${matching.length} of ${total}` : total;
  one(".unfold", section).hidden = shown.size === matching.length;
  one(".unfold", section).textContent = `Show all ${matching.length.toLocaleString("en")}`;
}

function fitMatrix() {
  for (const layout of LAYOUTS) {
    frame.className = `card ${layout}`;
    if (one("#matrix").offsetWidth <= frame.clientWidth) break;
  }
}

async function markupOf(source) {
  if (!source?.dataset.compressed) return source?.textContent ?? "";
  const bytes = Uint8Array.from(atob(source.dataset.compressed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).text();
}

async function openCell(key) {
  openKey = key;
  const source = sources.get(key);
  const parts = await Promise.all([source, charts.get(source.dataset.case)].map(markupOf));
  if (key !== openKey) return;
  // Every text in these was escaped when the page was written.
  one("#shown").innerHTML = parts.join("");
  layOut();
  linkTo(key)?.scrollIntoView({ block: "nearest" });
  pane.scrollTop = 0;
  pane.focus({ preventScroll: true });
}

function closeCell() {
  const key = openKey;
  openKey = "";
  layOut();
  (linkTo(key) ?? search).focus();
}

function linkTo(key) {
  const links = [...all("a[data-key]", openedFrom), ...tiles];
  return links.find((link) => link.dataset.key === key && link.checkVisibility());
}

function layOut() {
  pane.hidden = !openKey;
  document.body.classList.toggle("open", Boolean(openKey));
  overview.inert = Boolean(openKey) && paneCoversPage.matches;
  pane.ariaModal = String(overview.inert);
  for (const link of all("a[data-key]")) link.classList.toggle("chosen", link.dataset.key === openKey);
  fitMatrix();
}

function step(by) {
  const shown = tiles.filter((tile) => !tile.hidden);
  const tile = shown[shown.findIndex((each) => each.dataset.key === openKey) + by];
  if (tile) go({ key: tile.dataset.key }, { replace: Boolean(openKey) });
}

function keepFocusInPane(event) {
  const stops = all("button, a[href], summary", pane).filter((element) => element.checkVisibility());
  const ends = event.shiftKey ? [pane, stops[0]] : [stops.at(-1)];
  if (!pane.contains(document.activeElement) || ends.includes(document.activeElement)) {
    event.preventDefault();
    stops.at(event.shiftKey ? -1 : 0).focus();
  }
}

function switchTheme() {
  const style = document.documentElement.style;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
  withStorage((storage) => storage.setItem(THEME, style.colorScheme));
}

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // A sandboxed page, as some CI systems serve it, has none.
  }
}

const keys = {
  j: () => step(1),
  k: () => step(-1),
  Escape: () => openKey && go({ key: "" }),
  "/": () => search.focus(),
};
addEventListener("keydown", (event) => {
  if (event.key === "Tab" && overview.inert) keepFocusInPane(event);
  if (event.target === search || event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
  event.preventDefault();
  keys[event.key]();
});
addEventListener("click", (event) => {
  const link = event.target.closest("a[data-key]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (overview.contains(link)) openedFrom = link.closest("section");
  go({ key: link.dataset.key });
});
for (const button of filters) {
  button.addEventListener("click", () => {
    const pressed = filters.filter((each) => (each.ariaPressed === "true") !== (each === button));
    go({ marks: pressed.map((each) => each.dataset.filter) }, { replace: true });
  });
}
for (const list of all("[data-folds]")) {
  const button = Object.assign(document.createElement("button"), { type: "button", className: "unfold" });
  button.addEventListener("click", () => {
    list.dataset.unfolded = "";
    show();
  });
  list.after(button);
}
search.addEventListener("input", () => go({ text: search.value }, { replace: true }));
one("#previous").addEventListener("click", keys.k);
one("#next").addEventListener("click", keys.j);
one("#close").addEventListener("click", keys.Escape);
one("#theme").addEventListener("click", switchTheme);
addEventListener("hashchange", show);
addEventListener("resize", layOut);
withStorage((storage) => (document.documentElement.style.colorScheme = storage.getItem(THEME) ?? ""));
show();
