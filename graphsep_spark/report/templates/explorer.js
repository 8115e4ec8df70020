// The node explorer. report/explorer.py builds `data`; page.js provides the tables and plots.

const GRAY = "#b4bbc4";
const NODE_COLUMNS = ["node", "src", "dst", "similar"];
const REASON_TOTALS = ["score", "probability"]; // the other numeric columns add up to the score

function formatCell(value, isFloat) {
  if (value === null) return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (!isFloat) return String(value);
  return value && Math.abs(value) < 0.001 ? value.toExponential(2) : value.toPrecision(3);
}

function shortenText(text, maxLength) {
  return text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
}

function initializeExplorer(data) {
  const [search, colorSelect, map, panel, tableSelect, tableArea] = [
    "node-search", "color-by", "map", "node-panel", "table-select", "table-area",
  ].map((id) => document.getElementById(id));
  const ids = [...data.ids, ...(data.neighbors?.extraIds ?? [])];
  const nodeIndices = new Map(data.ids.map((id, index) => [id, index]));
  for (const table of data.tables) {
    table.rows = table.columns[0].map((_, row) => table.columns.map((column) => column[row]));
  }
  let selected = -1;

  const getGrouping = () => data.groupings[colorSelect.selectedIndex];
  const getGroupColor = (group) => data.colors[group] ?? `hsl(${Math.round(group * 137.5) % 360},55%,50%)`;

  /** Return the node's largest group that has a color, or -1. */
  function getGroup(node) {
    const group = getGrouping()?.groups[node]?.[0];
    return group < getGrouping()?.colorCount ? group : -1;
  }

  function getNodeColor(node) {
    if (!getGrouping()) return data.colors[0];
    return getGroup(node) < 0 ? GRAY : getGroupColor(getGroup(node));
  }

  function describeGroups(grouping, node) {
    const names = (grouping.groups[node] ?? []).map((group) => grouping.names[group]);
    const omitted = grouping.counts[node] - names.length;
    return `${grouping.title}: ${names.join("; ") || "none"}${omitted ? ` and ${omitted} more` : ""}`;
  }

  function describeNode(node) {
    const groups = node < data.ids.length ? data.groupings.map((grouping) => describeGroups(grouping, node)) : [];
    return [ids[node], ...groups].map((line) => escapeLabel(shortenText(line, 70))).join("<br>");
  }

  function buildNodeTrace(nodes, x, y, properties) {
    return { x, y, customdata: nodes, hovertext: nodes.map(describeNode), hoverinfo: "text", mode: "markers", ...properties };
  }

  function buildMapTrace(nodes, properties) {
    return buildNodeTrace(nodes, nodes.map((node) => data.map.x[node]), nodes.map((node) => data.map.y[node]), properties);
  }

  function selectClickedNode(event) {
    const node = event.points[0].customdata;
    if (node < data.ids.length) setTimeout(selectNode, 0, node); // after plotly.js handles the click
  }

  function drawMap() {
    if (!data.map) return;
    const nodesByGroup = new Map();
    for (const node of data.map.x.keys()) {
      if (!nodesByGroup.has(getGroup(node))) nodesByGroup.set(getGroup(node), []);
      nodesByGroup.get(getGroup(node)).push(node);
    }
    const traces = [...nodesByGroup].sort(([a], [b]) => a - b).map(([group, nodes]) => buildMapTrace(nodes, {
      name: escapeLabel(shortenText(getGrouping()?.names[group] ?? "other or none", 34)),
      showlegend: Boolean(getGrouping()),
      marker: { size: 5, opacity: 0.75, color: getNodeColor(nodes[0]) },
    }));
    const isPlotted = (node) => node >= 0 && node < data.map.x.length;
    const ring = (size, width) => ({ showlegend: false, marker: { size, color: "#1c2530", symbol: "circle-open", line: { width } } });
    traces.push(buildMapTrace((data.neighbors?.lists[selected] ?? []).filter(isPlotted), ring(8, 1)));
    traces.push(buildMapTrace([selected].filter(isPlotted), ring(16, 3)));
    const axis = { showticklabels: false };
    drawPlot(map, traces, { height: 440, xaxis: axis, yaxis: axis, uirevision: 1, legend: { itemsizing: "constant" } });
  }

  /** Draw the node, its listed neighbors on a circle, and the listed edges among those. */
  function drawNeighborhood(element, node) {
    const neighbors = data.neighbors.lists[node];
    const nodes = [node, ...neighbors];
    const [x, y] = [Math.sin, Math.cos].map((wave) => [0, ...neighbors.map((_, i) => wave((2 * Math.PI * i) / neighbors.length))]);
    const edges = nodes.flatMap((source, i) => (data.neighbors.lists[source] ?? []).map((target) => [i, nodes.indexOf(target)]));
    const [edgeX, edgeY] = [x, y].map((axis) => edges.flatMap(([i, j]) => (j < 0 ? [] : [axis[i], axis[j], null])));
    const traces = [
      { x: edgeX, y: edgeY, mode: "lines", line: { color: "#d5dae1", width: 1 }, hoverinfo: "skip" },
      buildNodeTrace(nodes, x, y, {
        mode: "markers+text",
        text: nodes.map((index) => escapeLabel(shortenText(ids[index], 12))),
        textposition: x.map((value, i) => `${Math.abs(y[i]) > 0.8 || !i ? (y[i] < 0 ? "bottom" : "top") : "middle"} ${Math.abs(value) < 0.2 ? "center" : value < 0 ? "left" : "right"}`),
        textfont: { size: 10 },
        marker: { size: nodes.map((_, i) => (i ? 11 : 17)), color: nodes.map(getNodeColor), opacity: 1 },
      }),
    ];
    const axis = { visible: false, range: [-1.25, 1.25] };
    drawPlot(element, traces, { height: 290, xaxis: axis, yaxis: { ...axis, scaleanchor: "x" } });
    element.on("plotly_click", selectClickedNode);
  }

  /** Draw the largest contributions to the log odds of each of the node's labels. */
  function drawReasons(element, table, rows) {
    const getMagnitude = (column) => Math.max(...rows.map((row) => Math.abs(row[column])));
    const columns = [...table.headers.keys()]
      .filter((column) => table.types[column] === "float" && !REASON_TOTALS.includes(table.headers[column]))
      .sort((a, b) => getMagnitude(b) - getMagnitude(a));
    const [shown, omitted] = [columns.slice(0, 7), columns.slice(7)];
    const traces = rows.map((row, i) => ({
      type: "bar",
      orientation: "h",
      hoverinfo: "x+y",
      marker: { color: [data.colors[0], GRAY][i] },
      x: [...shown.map((column) => row[column]), omitted.reduce((sum, column) => sum + row[column], 0)],
      y: [...shown.map((column) => escapeLabel(table.headers[column])), "all other features"],
    }));
    drawPlot(element, traces, { height: 290, xaxis: { title: { text: "Log odds" }, zeroline: true }, yaxis: { autorange: "reversed" } });
  }

  function appendTable(parent, table, rows) {
    const classes = table.types.map((type) => (type === "text" ? "" : "number"));
    function renderCell(value, column) {
      const isLink = NODE_COLUMNS.includes(table.headers[column]) && nodeIndices.has(value);
      const onclick = () => {
        selectNode(nodeIndices.get(value));
        panel.scrollIntoView({ block: "nearest" });
      };
      const content = isLink ? createElement("button", { className: "node", onclick }, value) : formatCell(value, table.types[column] === "float");
      return createElement("td", { className: classes[column] }, content);
    }
    const headers = table.headers.map((header, column) => createElement("th", { className: classes[column] }, header.replaceAll("_", " ")));
    const element = createElement("table", {}, createElement("thead", {}, createElement("tr", {}, ...headers)), createElement("tbody"));
    parent.append(createElement("div", { className: "grid" }, element));
    addTableControls(element, rows.map((values) => ({
      values,
      text: values.filter((value, column) => value !== null && table.types[column] !== "float").join(" ").toLowerCase(),
      render: () => createElement("tr", {}, ...values.map(renderCell)),
    })));
  }

  function selectNode(node) {
    selected = node;
    panel.querySelectorAll(".plot").forEach((element) => Plotly.purge(element));
    const details = data.groupings.map((grouping) => describeGroups(grouping, node));
    const figures = createElement("div", { className: "figures" });
    panel.replaceChildren(createElement("h3", {}, `Node ${ids[node]}`), createElement("p", {}, details.join(" · ")), figures);
    const drawings = [];
    function addFigure(caption, draw) {
      const element = createElement("div", { className: "plot" });
      figures.append(createElement("figure", {}, element, createElement("figcaption", { className: "caption" }, caption)));
      drawings.push(() => draw(element));
    }
    const degree = data.neighbors?.degrees[node] ?? null;
    if (degree !== null) {
      addFigure(`${data.neighbors.lists[node].length} of ${degree} neighbours.`, (element) => drawNeighborhood(element, node));
    }
    for (const table of data.tables) {
      const keys = table.name === "links" ? [0, 1] : NODE_COLUMNS.includes(table.headers[0]) ? [0] : [];
      const rows = table.rows.filter((row) => keys.some((column) => row[column] === ids[node]));
      if (rows.length && table.name === "reasons") {
        rows.splice(2);
        const [name, probability] = [table.headers.includes("name") ? "name" : "label", "probability"].map((header) => table.headers.indexOf(header));
        const labels = rows.map((row, i) => `${row[name]} (${["blue", "grey"][i]}, probability ${formatCell(row[probability], true)})`);
        addFigure(`Reasons for ${labels.join(" and ")}.`, (element) => drawReasons(element, table, rows));
      } else if (rows.length) {
        panel.append(createElement("h4", {}, table.title));
        appendTable(panel, table, rows);
      }
    }
    drawings.forEach((draw) => draw()); // after the layout is final
    drawMap();
  }

  function showTable() {
    const table = listedTables[tableSelect.selectedIndex];
    tableArea.replaceChildren();
    appendTable(tableArea, table, table.rows);
    const [shown, total] = [table.rows.length, table.totalRows].map((count) => count.toLocaleString("en"));
    tableArea.append(createElement("p", { className: "caption" }, `${shown} of the ${total} rows of ${table.name}.parquet.`));
  }

  function searchNode() {
    const query = search.value.trim();
    // With --names, an id reads "name (id)", and either half finds the node.
    const text = query.toLowerCase();
    const isMatch = (id) => id === text || id.startsWith(`${text} (`) || id.endsWith(` (${text})`);
    const node = nodeIndices.get(query) ?? data.ids.findIndex((id) => isMatch(id.toLowerCase()));
    if (node >= 0) selectNode(node);
    else panel.replaceChildren(createElement("p", {}, `This page has no details for the node "${query}".`));
  }

  const listedTables = data.tables.filter((table) => table.name !== "reasons");
  colorSelect.append(...data.groupings.map((grouping) => new Option(grouping.title)));
  colorSelect.parentElement.hidden = !data.groupings.length;
  colorSelect.onchange = () => selectNode(selected);
  tableSelect.append(...listedTables.map((table) => new Option(table.title)));
  tableSelect.parentElement.hidden = !listedTables.length;
  tableSelect.onchange = showTable;
  search.onchange = searchNode;
  if (listedTables.length) showTable();
  if (data.ids.length) selectNode(nodeIndices.get(listedTables[0]?.rows[0]?.[0]) ?? 0);
  if (data.map) map.on("plotly_click", selectClickedNode);
}
