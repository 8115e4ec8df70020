import csv
import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import graphsep_spark as gs
from graphsep_spark.analyses.modules import tables
from graphsep_spark.errors import InputError
from tests.dask_cluster import start_dask_cluster

FAST_SETTINGS = {"dim": 8, "modules": 4, "shuffles": 3}
EVALUATION_SETTINGS = {"folds": 2, "trees": 3, "candidates": ("gpmi0", "gpmi2")}
TERMS = ["=1+1", "<script>alert(1)</script>", "$x$", "GO:4"]
NETWORK = nx.relabel_nodes(nx.planted_partition_graph(4, 25, 0.5, 0.02, seed=1), "g{}".format)
# Each group has its term on all genes but the first. A fifth term is uniformly distributed.
ANNOTATIONS = pd.DataFrame(
    [(f"g{gene}", TERMS[gene // 25]) for gene in range(100) if gene % 25]
    + [(f"g{gene}", "everywhere") for gene in range(1, 100, 5)],
    columns=["node", "label"],
)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    out = tmp_path_factory.mktemp("modules")
    gs.find_modules(NETWORK, ANNOTATIONS, out, **FAST_SETTINGS)
    return out


def get_partition(result):
    return set(result["modules"].groupby("module")["node"].agg(frozenset))


def test_planted_modules_are_recovered_and_enriched(run_directory):
    result = gs.open_result(run_directory)
    assert get_partition(result) == {
        frozenset(f"g{25 * k + i}" for i in range(25)) for k in range(4)
    }
    summary, enrichment = result.summary["modules"], result["enrichment"]
    assert (summary["gene_coverage"], summary["functional_coverage"]) == (1, 4 / 5)
    assert (summary["tests"], summary["shuffled"]["gene_coverage"]) == (20, 0)
    assert sorted(enrichment["term"]) == sorted(TERMS)
    assert enrichment["fold_enrichment"].tolist() == [4] * 4
    assert np.allclose(enrichment["p_value"], stats.hypergeom.sf(23, 96, 24, 24), atol=0)


def test_candidates_are_the_withheld_annotations(run_directory):
    candidates = gs.open_result(run_directory)["candidates"]
    pairs = set(zip(candidates["node"], candidates["term"], strict=True))
    assert pairs == {(f"g{25 * k}", term) for k, term in enumerate(TERMS)}


def test_cytoscape_export_has_no_duplicate_edges(run_directory):
    edges = pd.read_csv(run_directory / "module_edges.csv")
    pairs = edges[["source", "target"]].values.tolist()
    assert sorted(map(sorted, pairs)) == sorted(map(sorted, NETWORK.edges))
    within = [int(u[1:]) // 25 == int(v[1:]) // 25 for u, v in pairs]
    assert edges["module"].notna().tolist() == within


def test_terms_are_escaped_in_csv_and_html(run_directory):
    rows = csv.DictReader(io.StringIO((run_directory / "modules.csv").read_text()))
    assert {row["top_term"] for row in rows} == {"'=1+1", *TERMS[1:]}
    page = (run_directory / "report.html").read_text()
    assert page.count("<script") == 1  # the page's own
    assert "&lt;script&gt;alert(1)" in page
    assert "4 of 4 modules have an enriched term" in page


def test_modules_are_independent_of_labels(run_directory):
    shuffled = ANNOTATIONS.assign(node=np.random.default_rng(0).permutation(ANNOTATIONS["node"]))
    for source, settings in ((NETWORK, FAST_SETTINGS), (run_directory, {"modules": 4})):
        result = gs.find_modules(source, shuffled, **settings)
        assert get_partition(result) == get_partition(gs.open_result(run_directory))
        assert result.summary["modules"]["gene_coverage"] == 0
        assert "0 of 4 modules" in result.report()


def test_run_stores_reusable_label_free_module_vectors(run_directory, tmp_path):
    result = gs.run(NETWORK, ANNOTATIONS, tmp_path, **FAST_SETTINGS, **EVALUATION_SETTINGS)
    assert result.summary["embedding"]["chosen_with_labels"]
    expected = gs.open_result(run_directory).table("module_vectors")
    assert result.table("module_vectors").equals(expected)

    rerun = gs.find_modules(tmp_path, ANNOTATIONS, tmp_path, modules=2)
    assert rerun.summary["modules"]["count"] == 2
    assert rerun.summary["evaluation"] == result.summary["evaluation"]
    assert rerun.table("module_vectors").equals(expected)
    edges = rerun["module_edges"]
    assert set(edges["module"].dropna()) == {0, 1}


def test_stored_embedding_must_be_label_free(tmp_path):
    groups = {f"g{gene}": gene // 25 for gene in range(100)}
    with pytest.raises(InputError, match="selected with labels"):
        gs.find_modules(gs.run(NETWORK, groups, dim=8, **EVALUATION_SETTINGS), ANNOTATIONS)
    gs.embed(NETWORK, tmp_path, dim=8, representation="deepwalk")
    assert gs.find_modules(tmp_path, ANNOTATIONS, modules=4).summary["modules"]["enrichments"] == 4
    with pytest.raises(InputError, match="--representation is for a network"):
        gs.find_modules(tmp_path, ANNOTATIONS, representation="line")


def test_a_network_without_triangles_has_modules():
    tree = nx.relabel_nodes(nx.balanced_tree(3, 3), "g{}".format)
    summary = gs.find_modules(tree, ANNOTATIONS, **FAST_SETTINGS).summary["modules"]
    assert (summary["count"], summary["space"]) == (4, "deepgraphlet0, smoothed")


def test_a_table_too_long_for_a_spreadsheet_has_no_csv(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_SPREADSHEET_ROWS", 99)
    result = gs.find_modules(NETWORK, ANNOTATIONS, tmp_path, representation="line", **FAST_SETTINGS)
    assert result.summary["modules"]["too_long_for_csv"] == ["modules"]
    assert len(result["modules"]) == 100
    assert not (tmp_path / "modules.csv").exists()


@pytest.mark.cluster
def test_dask_workers_match_local_result(run_directory):
    with start_dask_cluster(worker_count=1) as cluster:
        remote = gs.find_modules(NETWORK, ANNOTATIONS, dask=cluster.client, **FAST_SETTINGS)
    local = gs.open_result(run_directory)
    assert remote.summary["modules"] == local.summary["modules"]
    assert remote.table("enrichment").equals(local.table("enrichment"))
