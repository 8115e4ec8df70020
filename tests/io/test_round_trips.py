"""Random graphs written by other libraries round-trip, or fail with an error naming a flag."""

import csv
import random

import networkx as nx
import pandas as pd
import pytest

from graphsep_spark.errors import InputError
from tests.io.helpers import read_edges

ID_GENERATORS = {
    "numbers": str,
    "large": lambda k: str(10**17 + 7 * k),
    "series": lambda k: f"YA{k:03}W",
    "words": lambda k: "".join(random.Random(k).choices("bdeiklmnoprsuz", k=6)).title(),
    "awkward": lambda k: (
        ["Smith, J", 'the "x"', "a;b", "é", "#tag", "New York"][k % 6] + chr(97 + k)
    ),
}
HEADERS = [("source", "target"), ("From", "To"), ("V1", "V2"), ("Quelle", "Ziel"), (0, 1)]


def generate_graph(rng, id_styles):
    node_count = rng.randint(5, 25)
    graph = nx.gnm_random_graph(
        node_count, rng.randint(node_count, 2 * node_count), seed=rng.randrange(10**6)
    )
    graph.remove_nodes_from(list(nx.isolates(graph)))
    for _, _, attributes in graph.edges(data=True):
        attributes["weight"] = rng.randint(1, 40) / rng.choice([1, 8])
    return nx.relabel_nodes(graph, ID_GENERATORS[rng.choice(id_styles)])


def assert_round_trip(path, graph, **explicit_settings):
    """Assert that `path` reads as `graph`, with `explicit_settings` if an error names one."""
    try:
        parsed = read_edges(path)
    except InputError as error:
        assert any(f"--{name}" in str(error) for name in explicit_settings), error
        parsed = read_edges(path, **explicit_settings)
    assert parsed.simple_edges == set(map(frozenset, graph.edges))
    assert parsed.nodes == set(graph)


@pytest.mark.parametrize("seed", range(100))
def test_pandas_csv_round_trip(tmp_path, seed):
    rng = random.Random(seed)
    graph = generate_graph(rng, list(ID_GENERATORS))
    frame = nx.to_pandas_edgelist(graph).sample(frac=1, random_state=seed, ignore_index=True)
    frame.columns = [*rng.choice(HEADERS), "weight"]
    frame = frame.iloc[:, : rng.choice([2, 3])]
    header, separator = rng.random() < 0.7, rng.choice(",;\t| ")
    index = header and separator != " " and rng.random() < 0.4
    if list(frame.columns) == [0, 1] and min(graph).isdecimal() and not index:
        header = False  # this header is indistinguishable from the edge (0, 1)
    frame.to_csv(
        tmp_path / "file",
        sep=separator,
        header=header,
        index=index,
        decimal=rng.choice(".,") if separator == ";" else ".",
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
        lineterminator=rng.choice(["\n", "\r\n"]),
        encoding=rng.choice(["utf-8", "utf-8-sig"]),
        compression=rng.choice([None, None, "gzip", "zip", "xz"]),
    )
    assert_round_trip(
        tmp_path / "file", graph, header=header, columns=(str(1 + index), str(2 + index))
    )


@pytest.mark.parametrize("seed", range(50))
def test_csv_module_round_trip(tmp_path, seed):
    rng = random.Random(seed)
    graph = generate_graph(rng, list(ID_GENERATORS))
    notes = ["", "plain", "a, b; c", "two\nlines", "ends so\n", '5" wide', "\n# no comment", '"']
    with open(tmp_path / "file", "w", newline="", encoding="utf-8") as file:
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        writer = csv.writer(file, delimiter=rng.choice(",;\t"), quoting=quoting)
        writer.writerows([["My network"], []][: rng.choice([0, 0, 1, 2])])
        writer.writerow(["note", "Target", "Source"])
        for a, b in graph.edges:
            writer.writerows([[rng.choice(notes), b, a], []][: rng.choice([1, 1, 2])])
    assert_round_trip(tmp_path / "file", graph)


WRITERS = {
    "edges": nx.write_edgelist,
    "bare": lambda graph, path: nx.write_edgelist(graph, path, data=False, delimiter=","),
    "weighted": nx.write_weighted_edgelist,
    "adjlist": nx.write_adjlist,
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "pajek": nx.write_pajek,
    "matrix": lambda graph, path: nx.to_pandas_adjacency(graph).to_csv(path),
    "r matrix": lambda g, path: nx.to_pandas_adjacency(g).to_csv(path, sep=" ", index_label=False),
}


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("writer", WRITERS)
def test_networkx_writer_round_trip(tmp_path, writer, seed):
    graph = generate_graph(random.Random(seed), ["numbers", "large", "series", "words"])
    WRITERS[writer](graph, tmp_path / "file")
    assert_round_trip(tmp_path / "file", graph, header=False, columns=("1", "2"))


@pytest.mark.parametrize("seed", range(10))
def test_size_lines_and_metis(write_file, seed):
    graph = nx.gnm_random_graph(12, 14 + seed, seed=seed)
    rows = "".join(f"{a} {b}\n" for a, b in graph.edges)
    for sizes in (f"12 {14 + seed}\n", f"12 12 {14 + seed}\n"):
        assert_round_trip(write_file(sizes + rows), nx.relabel_nodes(graph, str))
    for code, vertex_fields, weight in (("", "", ""), (" 1", "", " 5"), (" 011 2", "3 4 ", " 5")):
        lists = (vertex_fields + " ".join(f"{b + 1}{weight}" for b in graph[a]) for a in graph)
        path = write_file(f"% made here\n12 {14 + seed}{code}\n" + "\n".join(lists) + "\n")
        assert_round_trip(path, nx.relabel_nodes(graph, lambda k: k + 1))


def test_workbook_sheet_selection(tmp_path):
    frame = pd.DataFrame({"Source": [1, 2, "a\tb"], "Target": [2, "007", 1]})
    with pd.ExcelWriter(tmp_path / "book.xlsx") as workbook:
        frame.to_excel(workbook, sheet_name="edges", index=False, startrow=2, startcol=1)
        frame.to_excel(workbook, sheet_name="other")
    with pytest.raises(InputError, match=r"'edges', 'other'.*--sheet"):
        read_edges(tmp_path / "book.xlsx")
    for sheet in ("edges", "other"):
        parsed = read_edges(tmp_path / "book.xlsx", sheet=sheet)
        assert parsed.edges == [("1", "2"), ("2", "007"), ("a\tb", "1")]
