import gzip
import json
import re
import subprocess
import sys
from base64 import b64decode
from html.parser import HTMLParser

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.decomposition import PCA

import graphsep_spark as gs
from graphsep_spark.report import explorer
from graphsep_spark.report.graphlet_drawings import draw_graphlet
from graphsep_spark.report.page import render_report
from graphsep_spark.report.section import format_value
from graphsep_spark.storage.store import MemoryStore
from tests.report.conftest import UNSAFE_LABELS

COUNT_SUMMARY = {
    "command": "count",
    "graph": {"nodes": 1234, "edges": 5678},
    "graphlet_totals": [5678, 1, 2, 3, 4, 5, 6, 7, 2**60 + 1],
}


class ParsedPage(HTMLParser):
    """The tags, link targets and text nodes of an HTML document."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data.strip())


def fail_on_table_read(name):
    raise AssertionError(f"{name} is not shown, and may be huge")


@pytest.mark.filterwarnings("error")
def test_study_report_is_complete_and_self_contained(study):
    html = study.report()
    page, scores = ParsedPage(html), study.summary["evaluation"]
    assert f"F1 {scores['linear_svm']['f1']:.2f}" in page.text
    assert f"Verdict: {scores['verdict']}" in page.texts
    assert "Linear SVM on line (baseline)" in page.texts
    assert page.tags.count("figure") == 4  # calibration, folds, homophily and convergence
    assert all(link.startswith("#") for link in page.links)
    assert not re.search(r"url\((?!#)|@import", html)


def test_user_text_is_escaped(study):
    page = ParsedPage(study.report())
    assert "b" not in page.tags and page.tags.count("script") == 1  # the page's own
    assert set(UNSAFE_LABELS) <= set(page.texts)


@pytest.mark.parametrize(
    ("verdict", "sentence"),
    [
        ("fully-linear", "are linearly separable"),
        ("sufficiently-linear", "is enough"),
        ("non-linear", "is not enough"),
    ],
)
def test_the_verdict_comes_first(study, verdict, sentence):
    summary = {"evaluation": study.summary["evaluation"] | {"verdict": verdict}}
    assert sentence in render_report(summary, fail_on_table_read).split("<nav>")[0]


def test_table_sample_reads_few_partitions():
    store = MemoryStore()
    for partition in range(40):
        store.put_table("many", pa.table({"part": [partition] * 50}), f"{partition:02}")
    result = gs.Result({"commands": {"run": {"files": ["many.parquet"]}}}, store)
    sampled = result.table("many", 100)["part"].to_pylist()
    assert len(sampled) == 100 and set(sampled) == set(range(0, 40, 5))


def test_explorer_is_bounded_on_large_runs(study, monkeypatch):
    monkeypatch.setattr(explorer, "MAX_MAP_NODES", 25)
    monkeypatch.setattr(explorer, "MAX_EXTRA_NODES", 1)
    (block,) = explorer.build_explorer_section(study.summary, study.table).blocks
    assert len(block.data["map"]["x"]) == 25 <= len(block.data["ids"]) <= 28
    assert "25 sampled nodes" in block.caption and "of 60 nodes" in block.caption
    for table in block.data["tables"]:
        assert set(table["columns"][0]) <= set(block.data["ids"])

    monkeypatch.setattr(explorer, "MAX_GRAPH_NODES", 59)
    (block,) = explorer.build_explorer_section(study.summary, study.table).blocks
    assert not block.data["tables"] and not block.data["neighbors"]
    assert "omitted above 59 nodes" in block.caption


def test_map_shows_the_principal_components(study):
    (block,) = explorer.build_explorer_section(study.summary, study.table).blocks
    vectors = np.stack(study["embedding"].set_index("node").vector[block.data["ids"]])
    pca = PCA(2).fit(vectors)
    assert block.data["map"]["variance"] == pytest.approx(pca.explained_variance_ratio_.sum(), 1e-3)
    for axis, expected in zip("xy", pca.transform(vectors).T, strict=True):
        assert abs(np.corrcoef(block.data["map"][axis], expected)[0, 1]) > 0.999


@pytest.mark.parametrize(
    ("command", "title"), [("run", "Verdict"), ("embed", "Embedding"), ("count", "Network")]
)
def test_last_command_leads_the_page(study, command, title):
    html = render_report(study.summary | {"command": command}, study.table)
    assert html.split("<h2>")[1].startswith(title)


def test_report_of_a_result_shows_stored_names(tmp_path):
    names = pd.DataFrame({"node": [0, 1], "name": ["zero", "one"]})
    gs.embed(nx.barbell_graph(4, 0), tmp_path, dim=2, representation="line", names=names)
    html = gs.open_result(tmp_path).report()
    encoded = re.search(r'id="explorer-data" hidden>([^<]*)', html)[1]
    assert {"zero (0)", "7"} <= set(json.loads(gzip.decompress(b64decode(encoded)))["ids"])


def test_counts_are_exact_and_caveats_are_listed():
    caveats = {"dropped": {"self_loops": 3}, "approximated": ["Half the edges were sampled."]}
    sampled = {"graphlet_standard_errors": [0.0] * 8 + [4321.0]}
    base_page, caveat_page = (
        ParsedPage(render_report(COUNT_SUMMARY | extra_fields, fail_on_table_read))
        for extra_fields in ({}, caveats | sampled)
    )
    assert {"1,234", f"{2**60 + 1:,}", "Nothing was dropped."} <= set(base_page.texts)
    assert "Standard error" not in base_page.texts
    assert {"self loops", "Half the edges were sampled.", "4,321"} <= set(caveat_page.texts)


def test_drawings_are_isomorphic_to_graphlets():
    shapes = [
        nx.path_graph(2), nx.path_graph(3), nx.cycle_graph(3), nx.path_graph(4), nx.star_graph(3),
        nx.cycle_graph(4), nx.lollipop_graph(3, 1), nx.diamond_graph(), nx.complete_graph(4),
    ]  # fmt: skip
    for k, shape in enumerate(shapes):
        drawing = draw_graphlet(k)
        lines = re.findall(r'x1="(\d+)" y1="(\d+)" x2="(\d+)" y2="(\d+)"', drawing)
        assert drawing.count("<circle") == len(shape)
        assert nx.is_isomorphic(nx.Graph([(line[:2], line[2:]) for line in lines]), shape)


def test_the_report_of_a_count_imports_no_heavy_library():
    script = (
        "import sys; from graphsep_spark.report.page import render_report;"
        f"render_report({COUNT_SUMMARY}, lambda name: None);"
        "print([name for name in ('plotly', 'sklearn', 'pandas') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_simulation_is_shown():
    result = gs.simulate(mixing_steps=2, folds=2, dim=4, representation="line")
    best = max(r for r in result.summary["simulation"]["correlations"].values() if r is not None)
    page = ParsedPage(result.report())
    assert f"(r = {best:.2f})" in page.text
    assert '"name": "8 communities"' in result.report()


def test_value_formatting():
    values = [np.int64(12345), 0.5, 2e-7, 12345.6, True, float("nan"), "007"]
    assert list(map(format_value, values)) == [
        "12,345",
        "0.500",
        "2.00e-07",
        "12,346",
        "yes",
        "\u2013",
        "007",
    ]
