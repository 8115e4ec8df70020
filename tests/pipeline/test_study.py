import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphsep_spark import evaluate, run, simulate
from graphsep_spark.embedding.matrices.representations import MATRICES
from graphsep_spark.errors import InputError, TooLargeError
from tests.full_results import embed

NODES = np.arange(150)
GRAPH = nx.Graph(nx.planted_partition_graph(3, 50, 0.2, 0.04, seed=0).edges)
CLASSES = NODES // 50
CANDIDATES = ("gpmi0", "gpmi1", "gpmi2", "deepgraphlet0")


def make_node_frame(**columns):
    return pd.DataFrame({"node": NODES, **columns})


def run_study(labels=None, out=None, **settings):
    labels = make_node_frame(label=CLASSES) if labels is None else labels
    fast_settings = {"dim": 8, "folds": 4, "trees": 10, "candidates": CANDIDATES}
    result = run(GRAPH, labels, out, **fast_settings | settings)
    vectors = np.stack(result["embedding"]["vector"])
    assert vectors.shape == (150, sum(view["dim"] for view in result.summary["embedding"]["parts"]))
    return result, vectors


def get_selected_views(result, fold):
    table = result["selection"]
    return table[table.fold == fold].to_dict("records")


@pytest.fixture(scope="module")
def default_study(tmp_path_factory):
    return run_study(
        make_node_frame(label=CLASSES)[5:], tmp_path_factory.mktemp("study"), candidates=None
    )


def test_the_default_study_finds_the_planted_classes(default_study):
    result, vectors = default_study
    assert result.summary["evaluation"]["verdict"] == "fully-linear"
    homophily = result["homophily"].set_index("representation")
    assert list(homophily.index) == [matrix.name for matrix in MATRICES]
    assert list(homophily.linear_f1.dropna().index) == result.summary["selection"]["tried"]
    labeled_edges = [(u, v) for u, v in GRAPH.edges if min(u, v) >= 5]
    agreeing = np.mean([CLASSES[u] == CLASSES[v] for u, v in labeled_edges])
    assert homophily.edge_homophily["adjacency"] == pytest.approx(agreeing)
    predictions = result["predictions"]
    assert sorted(map(int, predictions.node)) == [0, 1, 2, 3, 4]
    assert (predictions.label == "0").sum() >= 4
    first = result["dimensions"].iloc[0]
    assert first.top_nodes[0] == result["embedding"].node[vectors[:, 0].argmax()]
    assert {str(CLASSES[int(node)]) for node in first.top_nodes} == {first.top_classes[0]}


@pytest.mark.parametrize("selection", ["fuse", "homophily", "grid"])
@pytest.mark.parametrize("multilabel", [False, True])
def test_selection_is_independent_of_held_out_labels(selection, multilabel):
    def run_with_classes(classes):
        labels = make_node_frame(label=classes)
        if multilabel:
            labels = pd.concat([labels, make_node_frame(label=3 + classes // 2)[::3]])
        split = make_node_frame(split=NODES % 2)
        return run_study(labels, split=split, selection=selection, grid_dims=(2, 8))[0]

    shuffled = np.where(NODES % 2, CLASSES, np.random.default_rng(0).integers(3, size=150))
    before, after = run_with_classes(CLASSES), run_with_classes(shuffled)
    assert get_selected_views(after, 0) == get_selected_views(before, 0)
    for name in ("linear_svm", "rbf_svm", "random_forest"):
        old, new = (result.summary["evaluation"][name] for result in (before, after))
        assert new["tuned"][0] == old["tuned"][0] and new["folds"][0] < old["folds"][0] - 0.2
    if selection == "fuse":  # the other fold trains on the shuffled labels
        assert get_selected_views(after, 1) != get_selected_views(before, 1)


@pytest.mark.cluster
def test_dask_workers_match_local_result():
    from distributed import Client

    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **options) as client:
        remote, remote_vectors = run_study(dask=client, candidates=CANDIDATES[:2], folds=2)
    local, local_vectors = run_study(candidates=CANDIDATES[:2], folds=2)
    assert remote.summary["evaluation"] == local.summary["evaluation"]
    np.testing.assert_array_equal(remote_vectors, local_vectors)


def test_random_labels_score_no_better_than_chance():
    result, _ = run_study(
        make_node_frame(label=np.random.default_rng(0).permutation(CLASSES)), dim=32
    )
    assert result.summary["evaluation"]["linear_svm"]["f1"] < 0.42


def test_rare_graphlet_is_not_selected_by_homophily():
    result, _ = run_study(selection="homophily", candidates=("gpmi0", "gpmi8"))
    assert result.summary["selection"]["tried"] == ["gpmi0"]


def test_paper_preset_scores_every_representation_and_leads_with_the_study():
    names = ["gpmi0", "gpmi1", "gpmi2", "gpmi8"]
    result, _ = run_study(preset="paper", candidates=names, max_rounds=20)
    selection, table = result.summary["selection"], result["homophily"]
    assert selection["tried"] == names
    best = table.representation[table.weighted_node_homophily.idxmax()]
    assert [view["representation"] for view in selection["parts"]] == [best] != ["gpmi8"]
    correlation = table.weighted_node_homophily.corr(table.linear_f1)
    assert selection["homophily_f1_correlation"] == pytest.approx(correlation)
    console, header = repr(result), result.report().split("<nav")[0]
    assert (
        console.index(f"r = {correlation:.2f}") < console.index("verdict") < console.index("edges")
    )
    assert header.index(f"r = {correlation:.2f}") < header.index("linear classifier")


def test_fixed_representation_matches_baseline_and_reevaluation():
    result, _ = run_study(representation="deepwalk", baselines=("deepwalk", "eigenmaps"))
    scores = result.summary["evaluation"]
    assert scores["baselines"]["deepwalk"] == scores["linear_svm"]
    assert scores["baselines"]["eigenmaps"]["f1"] > 0.9
    reevaluated = evaluate(result, make_node_frame(label=CLASSES), folds=4, trees=10).summary[
        "evaluation"
    ]
    assert reevaluated == {key: value for key, value in scores.items() if key != "baselines"}


def test_informative_node_features_are_selected():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=150)
    features = np.column_stack([classes + rng.normal(0, 0.1, 150), rng.normal(size=150)])
    result, _ = run_study(make_node_frame(label=classes), features=features)
    assert result.summary["selection"]["parts"][0]["representation"] == "node-features"
    assert result.summary["evaluation"]["linear_svm"]["f1"] > 0.95


def test_the_label_free_default_separates_the_classes():
    result = evaluate(embed(GRAPH, dim=8), make_node_frame(label=CLASSES), folds=4, trees=10)
    assert result.summary["evaluation"]["verdict"] == "fully-linear"


@pytest.mark.parametrize(
    "settings",
    [
        {"candidates": ("gpmi9",)},
        {"baselines": ("word2vec",)},
        {"selection": "grid", "grid_dims": (500,)},
        {"split": make_node_frame(split=NODES % 2), "train_share": 0.5},
    ],
)
def test_error_names_invalid_setting(settings):
    with pytest.raises(InputError, match=list(settings)[-1].replace("_", "-")):
        run_study(**settings)


def test_one_class_per_node_is_rejected_early():
    labels = pd.DataFrame({"node": range(1100), "label": [f"c{i}" for i in range(1100)]})
    with pytest.raises(InputError, match="1,100 labels for 1,100 nodes"):
        evaluate(np.ones((1100, 2)), labels)
    with pytest.raises(TooLargeError, match="1,100 classes"):
        evaluate(np.ones((1100, 2)), labels, min_term_size=1)


def test_simulated_homophily_rises_with_f1():
    result = simulate(mixing_steps=2, folds=2, dim=8)
    table = result["simulation"]
    assert len(table) == result.summary["simulation"]["graphs"] == 40
    assert table[table.inside > 0].linear_f1.min() > 0.8
    for name, correlation in result.summary["simulation"]["correlations"].items():
        assert correlation == pytest.approx(table[name].corr(table.linear_f1)) and correlation > 0


def test_rows_dropped_from_every_input_are_counted(tmp_path):
    lines = [f"{node},{node % 3}.5,{node % 7}.25" for node in NODES]
    lines.insert(9, "#tag,0.5,0.5")
    (tmp_path / "vectors.csv").write_text("\n".join(["node,a,b", *lines]))
    node_ids = np.arange(152)
    split = pd.DataFrame({"node": node_ids, "split": node_ids % 2})
    features = pd.DataFrame({"node": node_ids[:151], "x": node_ids[:151] / 7})
    result = evaluate(
        tmp_path / "vectors.csv",
        make_node_frame(label=CLASSES),
        split=split,
        features=features,
        trees=2,
    )
    assert result.summary["dropped"] == {
        "embedding: comment lines among the rows": 1,
        "features: node not in the network": 1,
        "split: node not in the network": 2,
    }
