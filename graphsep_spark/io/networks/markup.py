"""In-memory readers of formats that declare nodes: GraphML, GEXF, GML, Pajek, LEDA and JSON."""

import html
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element, fromstring

import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.io.files import MAX_DOCUMENT_BYTES, InputFile, check_size
from graphsep_spark.io.networks.objects import AttributedEdge, read_attributed_edges
from graphsep_spark.io.networks.source import EdgeSource
from graphsep_spark.io.tables.fields import split_fields, to_rows
from graphsep_spark.settings.reading import ReadingSettings

_NODE_BYTES = 64  # memory charged per declared Pajek node
# A comment, the end of a list, or a key with the start of a list or a value.
_GML_TOKEN = re.compile(r'#.*|\]|([^\s\[\]"]+)\s*(?:(\[)|"([^"]*)"|([^\s\[\]"]+))')
_IS_DIRECTED = dict.fromkeys(("directed", "true", "1"), True)
_IS_DIRECTED |= dict.fromkeys(("undirected", "mutual", "false", "0"), False)
# The attributes of each node id, the edges, and the attribute that names the nodes by default.
type ParsedGraph = tuple[dict[Any, dict[str, Any]], Sequence[AttributedEdge], str]


def _parse_xml(file: InputFile) -> ParsedGraph:
    """Parse GraphML or GEXF. Nested graphs are flattened, and attributes stay strings."""
    root = fromstring(file.read_bytes(MAX_DOCUMENT_BYTES).lstrip())
    if len(root.findall("{*}graph")) > 1 or root.find(".//{*}hyperedge") is not None:
        raise ValueError("it contains several graphs, or hyperedges. Save one plain graph")
    nodes = {node.attrib["id"]: attributes for node, attributes in _iter_elements(root, "node")}
    graph, edges = next((element.attrib for element in root.iterfind("{*}graph")), {}), []
    default = _IS_DIRECTED.get(graph.get("edgedefault") or graph.get("defaultedgetype", ""))
    for edge, attributes in _iter_elements(root, "edge"):
        is_directed = _IS_DIRECTED.get(edge.get("directed") or edge.get("type", ""), default)
        edges.append((edge.get("source", ""), edge.get("target", ""), attributes, is_directed))
    nodes |= {node: {} for edge in edges for node in edge[:2] if node and node not in nodes}
    is_igraph = all(re.fullmatch(r"n\d+", node) for node in nodes)
    return nodes, edges, "name" if is_igraph else "id"


def _iter_elements(root: Element, tag: str) -> Iterator[tuple[Element, dict[Any, Any]]]:
    """Yield each `node` or `edge` element with its attributes. GEXF keys are per `tag`."""
    keys = [*root.iterfind("{*}key"), *root.iterfind(f".//{{*}}attributes[@class='{tag}']/*")]
    names = {key.get("id"): key.get("attr.name") or key.get("title") for key in keys}
    keys = [key for key in keys if key.get("for", "all") in (tag, "all")]
    defaults = {names[key.get("id")]: key.findtext("{*}default", "").strip() for key in keys}
    defaults = {name: text for name, text in defaults.items() if text}
    for element in root.iterfind(f".//{{*}}{tag}"):
        data = {item.get("key"): (item.text or "").strip() for item in element.iterfind("{*}data")}
        for item in element.iterfind("{*}attvalues/*"):
            data[item.get("for")] = item.get("value", "")
        yield element, defaults | element.attrib | {names.get(k) or k: data[k] for k in data}


def _parse_gml(file: InputFile) -> ParsedGraph:
    """Parse GML with values as strings; NetworkX rejects values that it cannot convert."""
    stack: list[list[tuple[str, Any]]] = [[]]
    for token in _GML_TOKEN.finditer(file.read_text()):
        key, is_list, quoted, unquoted = token.groups()
        if token[0] == "]":
            stack.pop()
        elif key:
            stack[-1].append((key, [] if is_list else unquoted or html.unescape(quoted)))
            stack += [stack[-1][-1][1]] if is_list else []
    graphs = [value for key, value in stack[0] if key == "graph"]
    if len(stack) != 1 or len(graphs) != 1:
        raise ValueError("it contains several graphs, or is truncated")
    nodes, edges = (
        [dict(item) for key, item in graphs[0] if key == tag] for tag in ("node", "edge")
    )
    is_directed = _IS_DIRECTED.get(dict(graphs[0]).get("directed", ""))
    edge_tuples = [(edge["source"], edge["target"], edge, is_directed) for edge in edges]
    return {node["id"]: node for node in nodes}, edge_tuples, "label"


def _parse_pajek(file: InputFile) -> ParsedGraph:
    """Parse the vertex, edge, arc, list and matrix sections of a Pajek file."""
    text = re.sub(r"(?m)^\s*%.*", "", file.read_text())
    fields, _, remainder = split_fields(text.encode(), " ", quoted=True)
    if remainder or len(re.findall(r"(?im)^\s*\*network", text)) > 1:
        raise ValueError("it contains several networks, or an unclosed quote")
    nodes: dict[str, dict[str, Any]] = {}
    edges, section, row_number, left_count = [], "", 0, 0
    for head, *tail in filter(None, to_rows(fields)):
        if head.startswith("*"):
            section, row_number = head.lower(), 0
            if section in ("*partition", "*vector", "*permutation", "*cluster"):
                break  # their own *vertices follows, with a value for each node
            if section == "*vertices":
                if nodes:
                    raise ValueError("it contains several networks")
                check_size(file.name, _NODE_BYTES * int(tail[0]), MAX_DOCUMENT_BYTES)
                nodes = {str(k): {"label": str(k)} for k in range(1, int(tail[0]) + 1)}
                left_count = int(tail[1]) if tail[1:] else 0
        elif section == "*vertices":
            nodes[head] = {"label": tail[0] if tail else head}
        elif section in ("*edges", "*arcs"):
            edges.append((head, tail[0], tail[1] if tail[1:] else "1", section == "*arcs"))
        elif section in ("*edgeslist", "*arcslist"):
            edges += [(head, neighbor, "1", section == "*arcslist") for neighbor in tail]
        elif section == "*matrix":
            row_number, cells = row_number + 1, enumerate([head, *tail], left_count + 1)
            edges += [(str(row_number), str(k), cell, True) for k, cell in cells if float(cell)]
        else:
            raise ValueError(f"its section {section} is not supported. Remove it")
    for node, attributes in nodes.items() if left_count else ():
        attributes["bipartite"] = int(node) > left_count
    ids = {attributes["label"]: node for node, attributes in nodes.items()} | {k: k for k in nodes}
    weighted = [(ids.get(u, u), ids.get(v, v), {"weight": w}, arc) for u, v, w, arc in edges]
    return nodes, weighted, "label"


def _parse_leda(file: InputFile) -> ParsedGraph:
    names = re.findall(r"(?m)^\s*\|\{(.*)\}\|", text := file.read_text())
    edges = re.findall(r"(?m)^[ \t]*(\d+)[ \t]+(\d+)[ \t]+\d+[ \t]*\|\{(.*)\}\|", text)
    if list(map(int, re.findall(r"(?m)^\s*(\d+)\s*$", text))) != [len(names), len(edges)]:
        raise ValueError(f"it has {len(names)} nodes and {len(edges)} edges, but declares others")
    nodes = {str(k): {"label": name} for k, name in enumerate(names, 1)}
    is_directed = line[1] == "1" if (line := re.search(r"(?m)^\s*-([12])\s*$", text)) else None
    return nodes, [(u, v, {"weight": w} if w else {}, is_directed) for u, v, w in edges], "label"


def _parse_node_link(file: InputFile) -> ParsedGraph:
    """Parse the JSON of NetworkX, D3 and Cytoscape.js. D3's links may be node indices."""
    graph = json.loads(file.read_text())
    lists = graph.get("elements", graph)
    nodes, links = lists.get("nodes", []), lists.get("edges") or lists.get("links", [])
    if "elements" in graph:
        nodes, links = ([item["data"] for item in items] for items in (nodes, links))
    ids, edges = [str(node.get("id", k)) for k, node in enumerate(nodes)], []
    has_text_ids = bool(nodes) and all(isinstance(node.get("id"), str) for node in nodes)
    for link in links:
        ends = link["source"], link["target"]
        u, v = (ids[end] if has_text_ids and isinstance(end, int) else str(end) for end in ends)
        edges.append((u, v, link, graph.get("directed")))
    attributes = dict(zip(ids, nodes, strict=True)) or {u: {} for edge in edges for u in edge[:2]}
    is_keyed = "elements" not in graph and all("id" in node for node in nodes)
    return attributes, edges, "id" if is_keyed else "name"


def _parse_cx2(file: InputFile) -> ParsedGraph:
    """Parse Cytoscape's CX2, whose attributes may have declared aliases and defaults."""
    aspects = json.loads(file.read_text())

    def iter_elements(name: str) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        blocks = [block for aspect in aspects for block in aspect.get("attributeDeclarations", ())]
        declared = {key: spec for block in blocks for key, spec in block.get(name, {}).items()}
        names = {spec["a"]: key for key, spec in declared.items() if "a" in spec}
        defaults = {key: spec["v"] for key, spec in declared.items() if "v" in spec}
        for item in (item for aspect in aspects for item in aspect.get(name, ())):
            values = item.get("v", {})
            yield item, defaults | {names.get(key, key): values[key] for key in values}

    edges = [(edge["s"], edge["t"], values, None) for edge, values in iter_elements("edges")]
    return {node["id"]: values for node, values in iter_elements("nodes")}, edges, "name"


_PARSE_ERRORS = ValueError, SyntaxError, TypeError, LookupError, AttributeError, RecursionError
PARSERS = {
    "graphml": _parse_xml, "gexf": _parse_xml, "gml": _parse_gml, "pajek": _parse_pajek,
    "leda": _parse_leda, "json": _parse_node_link, "cx2": _parse_cx2,
}  # fmt: skip


def read_markup(
    file: InputFile, file_format: str, settings: ReadingSettings, with_weights: bool
) -> EdgeSource:
    """Read a format of `PARSERS`. Nodes are named by an attribute if it is unique, else by id."""
    try:
        nodes, edges, default_key = PARSERS[file_format](file)
    except InputError:
        raise
    except _PARSE_ERRORS as error:
        raise InputError(f"cannot read {file.name} as {file_format}: {str(error)[:200]}") from None
    for number, (u, v, _, _) in enumerate(edges, 1):
        if u not in nodes or v not in nodes:
            raise InputError(f"{file.name}: edge {number}, from {u!r} to {v!r}, lacks a node.")
    key = settings.node_attribute or default_key
    names = [str(attributes.get(key, "")) for attributes in nodes.values()]
    if len(set(names) - {""}) < len(nodes) or key == "id":
        if settings.node_attribute not in (None, "id"):
            keys = sorted({"id", *(name for attributes in nodes.values() for name in attributes)})
            raise InputError(f"--node-attribute {key} is not unique per node. Available: {keys}.")
        key, names = "id", list(map(str, nodes))
    ids, details = pa.array(names, pa.string()), f"nodes named by {key} (see --node-attribute)"
    source = read_attributed_edges(nodes, ids, edges, settings, with_weights, file_format, details)
    source.summary["node_attribute"] = key
    return source
