import networkx as nx
import numpy as np
import pytest
from scipy import sparse

import graphsep_spark as gs
from graphsep_spark.embedding.matrices import plan
from graphsep_spark.evaluation.folds import build_stratified_folds
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.selection.homophily import HOMOPHILY_MEASURES, compute_homophily
from graphsep_spark.storage.store import MemoryStore
from tests.evaluation.helpers import build_label_matrix
from tests.networks import generate_communities


def compute_reference_homophily(matrix, label_matrix, rows):
    matrix = matrix - np.diag(np.diag(matrix))
    expected = {"coverage": matrix.any(axis=1).mean()}
    agree = label_matrix[rows] @ label_matrix[rows].T
    for prefix, full_matrix in [("", (matrix > 0) * 1.0), ("weighted_", matrix.astype(float))]:
        m = full_matrix[np.ix_(rows, rows)]
        degrees = m.sum(axis=1)
        non_empty_rows = np.flatnonzero(degrees)
        edge = m[agree].sum() / m.sum()
        chance = degrees @ agree @ degrees / m.sum() ** 2
        votes = [agree[i, m[i] == m[i].max()].mean() for i in non_empty_rows]
        expected |= {
            prefix + "edge_homophily": edge,
            prefix + "node_homophily": sum(
                m[i, agree[i]].sum() / degrees[i] for i in non_empty_rows
            )
            / len(rows),
            prefix + "gsi": sum(0.5 if vote == 0.5 else vote > 0.5 for vote in votes) / len(rows),
            prefix + "adjusted_homophily": (edge - chance) / (1 - chance),
        }
    return expected


@pytest.mark.parametrize("array_type", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("class_count", [1, 5, 200])
@pytest.mark.parametrize("block_count", [1, 4])
def test_measures_match_definitions_in_every_fold(array_type, class_count, block_count):
    rng = np.random.default_rng(block_count)
    matrix = (rng.integers(4, size=(50, 50)) * (rng.random((50, 50)) < 0.2)).astype("f4")
    matrix[:3] = np.eye(50)[:3]
    if class_count == 1:
        label_matrix = build_label_matrix(rng.integers(-1, 3, size=50))
    else:
        label_matrix = sparse.csr_array(rng.random((50, class_count)) < 0.8 / np.sqrt(class_count))
    sets = [fold.train for fold in build_stratified_folds(label_matrix, 10, 0, train_share=0.65)]
    stored = BlockMatrix.from_array(array_type(matrix), MemoryStore(), block_count)
    for rows, measured in zip(
        sets, compute_homophily(stored, label_matrix, sets, Workers(2)), strict=True
    ):
        assert measured == pytest.approx(
            compute_reference_homophily(matrix, label_matrix.toarray(), rows), abs=1e-6
        )


def test_adjusted_homophily_is_newmans_assortativity():
    graph = nx.karate_club_graph()
    label_matrix = build_label_matrix(
        [int(graph.nodes[node]["club"] == "Officer") for node in graph]
    )
    stored = BlockMatrix.from_array(nx.to_scipy_sparse_array(graph, weight=None), MemoryStore())
    (measured,) = compute_homophily(stored, label_matrix, [np.arange(34)], Workers(1))
    expected = nx.attribute_assortativity_coefficient(graph, "club")
    assert measured["adjusted_homophily"] == pytest.approx(expected)


def test_an_empty_matrix_has_no_homophily():
    stored = BlockMatrix.from_array(sparse.csr_array((4, 4), dtype="f4"), MemoryStore())
    (measured,) = compute_homophily(
        stored, build_label_matrix([0, 1, 0, 1]), [np.arange(4)], Workers(1)
    )
    for name in ("coverage", *HOMOPHILY_MEASURES):
        is_undefined = name.endswith(("edge_homophily", "adjusted_homophily"))
        assert np.isnan(measured[name]) if is_undefined else measured[name] == 0


def test_row_sampling_approximates_exact_homophily(monkeypatch):
    network, groups = generate_communities(100, 4)
    fast_settings = {"dim": 4, "folds": 2, "trees": 1, "shortlist": 29, "max_parts": 1}
    monkeypatch.setattr(plan, "MIN_WORK_TO_SAMPLE", 0)
    monkeypatch.setattr(plan, "SCREENING_ROW_COUNT", 200)
    sampled, exact = (
        gs.run(network, groups, exact=is_exact, **fast_settings) for is_exact in (False, True)
    )
    assert any("one row in 2 for deepgraphlet1" in note for note in sampled.summary["approximated"])
    assert not any("one row in" in note for note in exact.summary["approximated"])
    sampled_scores, exact_scores = (
        result["homophily"].set_index("representation") for result in (sampled, exact)
    )
    rows = ["deepgraphlet1", "deepgraphlet3", "gdv"]
    for column in ("coverage", "weighted_node_homophily", "weighted_adjusted_homophily"):
        np.testing.assert_allclose(
            sampled_scores.loc[rows, column], exact_scores.loc[rows, column], atol=0.04
        )
    # Factorized matrices are built in full.
    np.testing.assert_allclose(
        sampled_scores.loc[rows, "linear_f1"], exact_scores.loc[rows, "linear_f1"], atol=0.01
    )
