// Draws the page's plots, and makes its tables searchable and sortable.
// Data reaches the DOM only as textContent, and reaches plotly.js only through escapeLabel.
"use strict";

const PAGE_ROWS = 12;
const collator = new Intl.Collator("en", { numeric: true });

function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function escapeLabel(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Return the text of an element that holds base64-encoded gzip. */
function decompressText(element) {
  const binary = atob(element.textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

function drawPlot(element, traces, layout) {
  const axis = { automargin: true, gridcolor: "#e8ebef", zeroline: false, exponentformat: "e" };
  const fullLayout = {
    margin: { l: 10, r: 10, t: 24, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#47515e" },
    hovermode: "closest",
    hoverlabel: { namelength: -1 },
    showlegend: traces.some((trace) => trace.showlegend),
    ...layout,
    xaxis: { ...axis, ...layout.xaxis },
    yaxis: { ...axis, ...layout.yaxis },
  };
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d"]];
  return Plotly.react(element, traces, fullLayout, { responsive: true, displaylogo: false, modeBarButtons });
}

/** Order numbers by value and text naturally, with missing values last in both directions. */
function compareValues(a, b, direction) {
  if (a === null || b === null) return (a === null) - (b === null);
  return direction * (typeof a === "string" || typeof b === "string" ? collator.compare(a, b) : a - b);
}

/** Add sorting, search and paging to `table`. Each row has `values`, `text` and `render()`. */
function addTableControls(table, allRows) {
  let matches = allRows;
  let start = 0;
  const pageRows = allRows.length > PAGE_ROWS + 4 ? PAGE_ROWS : allRows.length;
  const search = createElement("input", { type: "search", placeholder: "Search", ariaLabel: "Search the table" });
  const status = createElement("span");
  const previous = createElement("button", { onclick: () => showPage(start - pageRows) }, "Previous");
  const next = createElement("button", { onclick: () => showPage(start + pageRows) }, "Next");

  function showPage(newStart) {
    start = newStart;
    const stop = Math.min(start + pageRows, matches.length);
    table.tBodies[0].replaceChildren(...matches.slice(start, stop).map((row) => row.render()));
    const total = matches.length.toLocaleString("en");
    status.textContent = matches.length ? `${start + 1}–${stop} of ${total}` : "No matching rows";
    previous.disabled = start === 0;
    next.disabled = stop === matches.length;
  }

  function filterRows() {
    const terms = search.value.toLowerCase().split(/\s+/);
    matches = allRows.filter((row) => terms.every((term) => row.text.includes(term)));
    showPage(0);
  }

  const headers = [...table.tHead.rows[0].cells];
  function sortRows(column) {
    const direction = headers[column].ariaSort === "ascending" ? -1 : 1;
    for (const header of headers) header.removeAttribute("aria-sort");
    headers[column].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    allRows.sort((a, b) => compareValues(a.values[column], b.values[column], direction));
    filterRows();
  }

  headers.forEach((header, column) => {
    header.replaceChildren(createElement("button", { onclick: () => sortRows(column) }, header.textContent));
  });
  search.oninput = filterRows;
  if (pageRows < allRows.length) {
    table.parentElement.before(createElement("div", { className: "controls" }, search, status, previous, next));
  }
  showPage(0);
}

function readStaticRow(element) {
  const values = [...element.cells].map((cell) => {
    const text = cell.textContent.trim();
    if (!cell.classList.contains("number")) return text;
    const number = parseFloat(text.replaceAll(",", ""));
    return Number.isNaN(number) ? null : number;
  });
  const text = [...element.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
  return { values, text, render: () => element };
}

function drawVisiblePlots() {
  for (const element of document.querySelectorAll(".plot[data-figure]")) {
    if (element.closest("details:not([open])")) continue;
    const { traces, layout } = JSON.parse(element.dataset.figure);
    delete element.dataset.figure;
    drawPlot(element, traces, layout);
  }
}

async function initializePage() {
  for (const table of document.querySelectorAll("table")) {
    addTableControls(table, [...table.tBodies[0].rows].map(readStaticRow));
  }
  for (const link of document.querySelectorAll("nav a")) {
    const section = document.getElementById(link.getAttribute("href").slice(1));
    link.onclick = (event) => {
      event.preventDefault(); // a fragment would navigate a notebook's iframe away
      section.open = true;
      section.scrollIntoView();
    };
  }
  const library = document.getElementById("plotly");
  if (library) {
    document.head.append(createElement("script", { textContent: await decompressText(library) }));
    document.addEventListener("toggle", drawVisiblePlots, true);
    drawVisiblePlots();
  }
  const explorerData = document.getElementById("explorer-data");
  if (explorerData) initializeExplorer(JSON.parse(await decompressText(explorerData)));
  document.body.dataset.ready = "true";
}

document.addEventListener("DOMContentLoaded", initializePage);
