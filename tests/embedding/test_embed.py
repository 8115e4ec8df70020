import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.linalg import sqrtm
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import normalize, scale
from sklearn.svm import LinearSVC

import graphsep_spark as gs
from graphsep_spark.errors import InputError, TooLargeError
from tests.brute_force import compute_ppmi
from tests.full_results import embed
from tests.networks import generate_communities
from tests.shared_data import DATA, needs_data

NETWORK, GROUPS = generate_communities()


def test_embedding_is_independent_of_edge_order_and_threads():
    edges = pd.DataFrame(NETWORK.edges)
    shuffled = pd.concat([edges, edges.rename(columns={0: 1, 1: 0})]).sample(frac=1, random_state=0)
    expected, actual = gs.embed(edges, dim=8, cores=1), gs.embed(shuffled, dim=8, cores=3)
    assert expected["node"].tolist() == list(NETWORK)
    assert np.array_equal(np.stack(expected["vector"]), np.stack(actual["vector"]))
    assert expected["vector"][0].dtype == np.float32


def test_stored_factors_reproduce_reported_error():
    result = embed(NETWORK, representation="deepwalk", dim=12)
    factors = result["factors"].sort_values("node")
    E, P, S = np.stack(factors["E"]), np.stack(factors["P"]), np.stack(result["mixing"]["S"])
    X = compute_ppmi(nx.to_numpy_array(NETWORK), 10)
    error = np.linalg.norm(X - E @ S @ P.T) / np.linalg.norm(X)
    assert result.summary["factorizations"]["deepgraphlet0"]["error"] == pytest.approx(
        error, abs=1e-3
    )
    assert result["convergence"]["error"].iloc[-1] == pytest.approx(error, abs=1e-3)


@pytest.mark.parametrize(
    ("edges", "expected_excluded"),
    [(["ab", "bc", "ca", "xy", "yz", "zx"], "xyz"), (["ab", "bc", "ca", "xx"], "x"), (["ab"], "")],
)
@pytest.mark.parametrize("all_components", [False, True])
def test_tiny_and_disconnected_graphs(edges, expected_excluded, all_components):
    result = embed([tuple(edge) for edge in edges], all_components=all_components)
    excluded = result["left_out"]["node"] if "left_out" in result.tables else []
    assert "".join(sorted(excluded)) == ("" if all_components else expected_excluded)
    assert len(result["embedding"]) + len(excluded) == len(set("".join(edges)))
    assert np.isfinite(np.stack(result["embedding"]["vector"])).all()
    assert result.summary["approximated"] == []


def test_dimension_above_node_count_raises():
    with pytest.raises(InputError, match=r"128.* 5 nodes"):
        gs.embed(nx.path_graph(5), dim=128)


@pytest.mark.parametrize("name", ["diffusion", "eigenmaps", "eigenmaps2", "gdv-ppmi", "graphlet6"])
def test_other_methods_embed_every_node(name):
    vectors = np.stack(gs.embed(NETWORK, representation=name, dim=6)["vector"])
    assert vectors.shape == (len(NETWORK), 6)
    assert np.linalg.matrix_rank(vectors) == 6


def test_auto_dimension():
    assert embed(NETWORK, representation="line", dim="auto").summary["embedding"]["width"] in (
        32,
        64,
        128,
    )


def test_exports_match_stored_vectors(tmp_path):
    stored = gs.embed(NETWORK, tmp_path, representation="line", dim=4, export=["csv", "word2vec"])
    table = pd.read_csv(tmp_path / "embedding.csv", index_col=0).sort_index()
    text = pd.read_csv(tmp_path / "embedding.txt", sep=" ", skiprows=1, header=None, index_col=0)
    assert list(table.columns) == [f"gpmi0_{index}" for index in range(4)]
    for export in (table, text.sort_index()):
        assert np.array_equal(export.to_numpy(np.float32), np.stack(stored["vector"]))


def test_estimator_accepts_node_ids_in_pipeline():
    model = make_pipeline(gs.GraphletEmbedding(NETWORK, "deepwalk", dim=8), LinearSVC(dual=False))
    nodes, groups = np.array(list(GROUPS))[:, None], list(GROUPS.values())
    assert cross_val_score(clone(model), nodes, groups, cv=3).mean() > 0.9
    with pytest.raises(InputError, match="no node '999'"):
        model.fit(nodes, groups).predict([[999]])


def test_estimator_preserves_row_order_of_graph():
    matrix = nx.to_scipy_sparse_array(nx.disjoint_union(nx.empty_graph(1), NETWORK))
    model = gs.GraphletEmbedding(representation="line", dim=5, all_components=False)
    vectors = model.fit_transform(matrix)
    assert not vectors[0].any()
    assert np.array_equal(
        vectors[1:],
        np.stack(gs.embed(matrix, representation="line", dim=5, largest_component=True).vector),
    )
    assert np.array_equal(model.transform(matrix.copy()), vectors)
    with pytest.raises(InputError, match="no id in common"):
        model.transform([("a", "b")])


@needs_data
def test_cora_is_linearly_separable():
    result = gs.run(
        DATA / "cora/edges.tsv.gz",
        DATA / "cora/labels.tsv.gz",
        representation="deepwalk",
        trees=10,
        largest_component=True,
    )
    assert result.summary["evaluation"]["linear_svm"]["f1"] >= 0.84


def test_labels_accept_tuple_ids():
    grid = nx.grid_2d_graph(6, 6)
    sides = {node: "left" if node[0] < 3 else "right" for node in grid}
    result = gs.run(grid, sides, representation="deepwalk", dim=4, folds=3, trees=5)
    assert result.summary["labels"]["ids_matched"] == 36


@pytest.mark.parametrize("options", [{"preset": "paper"}, {"split": "x"}, {"baselines": ["line"]}])
def test_supervised_settings_require_labels(options):
    with pytest.raises(InputError, match="--labels"):
        gs.run(NETWORK, **options)


def test_default_embedding_concatenates_views():
    graph = nx.planted_partition_graph(5, 500, 0.02, 0.001, seed=0)  # several blocks
    result = embed(graph, dim=6, window=3)
    A = nx.to_scipy_sparse_array(graph, sorted(graph))
    transitions = A / np.maximum(A.sum(axis=1), 1)[:, None]
    E = {
        name: np.stack(rows.sort_values("node").E)
        for name, rows in result["factors"].groupby("representation")
    }
    steps = [normalize(np.sqrt(E["gpmi0"]))]
    for _ in range(3):
        steps.append(transitions @ steps[-1])
    walk_sums = sum(steps[1:])
    log_ratios = scale(normalize(np.log1p(walk_sums / walk_sums.mean(axis=0))), with_std=False)
    gram = log_ratios.T @ log_ratios
    whitened = log_ratios @ np.linalg.inv(sqrtm(gram + 1e-4 * np.linalg.norm(gram, 2) * np.eye(6)))
    log_counts = np.log1p(
        gs.count_orbits(graph)[[f"o{k}" for k in (0, 1, 2, *range(4, 12))]].to_numpy()
    )
    adjacency = A.toarray()
    common, degrees = (A @ A).toarray(), adjacency.sum(axis=1)
    paths = np.where(adjacency, degrees[:, None] + degrees - 2 - 2 * common, common)
    np.fill_diagonal(paths, 0)
    ratios = paths * paths.sum() / np.maximum(np.outer(paths.sum(1), paths.sum(1)), 1)
    gpmi1 = np.log(np.maximum(ratios, 1))
    expected = {
        "diffusion": normalize(whitened),
        "gpmi0": normalize(np.sqrt(E["gpmi0"])),
        "gpmi1": normalize(np.sqrt(gpmi1 @ normalize(E["gpmi0"]))),
        "gdv-features": scale(
            np.hstack(
                [log_counts, transitions @ log_counts, transitions @ (transitions @ log_counts)]
            )
        )
        / np.sqrt(33),
    }
    views = result.summary["embedding"]["parts"]
    fused = np.hstack([view["weight"] * expected[view["representation"]] for view in views])
    assert len(views) == 4
    np.testing.assert_allclose(np.stack(result.by_node("embedding").vector), fused, atol=1e-3)


def test_memory_check_precedes_matrix_building(tmp_path):
    with pytest.raises(TooLargeError, match="ONMTF of 20,000 nodes in 5000 dimensions"):
        gs.embed(nx.path_graph(20_000), tmp_path, dim=5000, memory="1GB")
    assert not list(tmp_path.rglob("matrix-*"))
