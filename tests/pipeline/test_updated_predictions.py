import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphsep_spark as gs
from graphsep_spark.errors import InputError
from tests.full_results import embed
from tests.networks import generate_communities, write_rows

CURRENT_GRAPH, TRUE_LABELS = generate_communities(40)
NEW_NODES = [node for node in CURRENT_GRAPH if node % 10 == 9]
PREVIOUS_GRAPH = CURRENT_GRAPH.subgraph(set(CURRENT_GRAPH) - set(NEW_NODES)).copy()
TRAIN_LABELS = {node: TRUE_LABELS[node] for node in PREVIOUS_GRAPH if node % 4}
FAST_SETTINGS = {"representation": "line", "dim": 4, "folds": 2}


def get_sorted_rows(result, table_name):
    frame = result[table_name].astype({"node": int})
    return frame.sort_values(["node", "label"], ignore_index=True)


def get_label_pairs(result):
    return set(get_sorted_rows(result, "labels").itertuples(index=False, name=None))


def compute_new_node_accuracy(result):
    predictions = get_sorted_rows(result, "predictions").set_index("node")["label"]
    return np.mean([predictions[node] == TRUE_LABELS[node] for node in NEW_NODES])


@pytest.fixture(scope="module")
def initial_run():
    return gs.predict(PREVIOUS_GRAPH, TRAIN_LABELS, **FAST_SETTINGS)


def test_stored_weights_score_new_nodes(initial_run):
    updated = gs.update(initial_run, CURRENT_GRAPH)
    assert updated["weights"].equals(initial_run["weights"])
    assert updated.summary["prediction"]["stored_weights"]
    assert "f1" not in updated.summary["prediction"]  # it was measured on another graph
    assert compute_new_node_accuracy(updated) > 0.9
    assert gs.explain(updated, 9).summary["explanation"]["labels"][0]["label"] == TRUE_LABELS[9]


def test_predictions_are_restored_when_removed_nodes_return(initial_run):
    reduced = gs.update(initial_run, CURRENT_GRAPH.subgraph(range(10, 120)))
    assert reduced.summary["dropped"]["label: node not in the network"] == 6
    restored = gs.update(reduced, PREVIOUS_GRAPH)
    assert get_label_pairs(restored) == set(TRAIN_LABELS.items())
    pd.testing.assert_frame_equal(
        get_sorted_rows(restored, "predictions"),
        get_sorted_rows(initial_run, "predictions"),
        atol=1e-4,
    )


def test_new_label_replaces_stored_class(initial_run):
    new_labels = {9: "group2", 1: "group2", 81: "group2"}  # a new node, a correction and a repeat
    updated = gs.update(initial_run, CURRENT_GRAPH, new_labels)
    assert get_label_pairs(updated) == set((TRAIN_LABELS | new_labels).items())
    assert updated.summary["dropped"]["label: replaced by a new one"] == 1
    assert 9 not in set(updated["predictions"]["node"])


def test_new_terms_are_merged_and_keep_descriptions(tmp_path):
    terms = {
        (node, term) for node, group in TRAIN_LABELS.items() for term in (group, f"r{node % 2}")
    }
    names = write_rows(tmp_path / "names.tsv", [("r0", "even"), ("r1", "odd")])
    previous_run = gs.predict(PREVIOUS_GRAPH, sorted(terms), term_names=names, **FAST_SETTINGS)
    updated = gs.update(previous_run, CURRENT_GRAPH, [(1, "r0")])
    assert get_label_pairs(updated) == terms | {(1, "r0")}
    assert set(updated["ranked"].query("label == 'r1'")["name"]) == {"odd"}


def test_first_labels_fit_classifier_without_changing_vectors():
    previous_run = embed(PREVIOUS_GRAPH, representation="line", dim=4)
    updated = gs.update(previous_run, CURRENT_GRAPH, TRAIN_LABELS)
    assert updated.summary["prediction"]["f1"] > 0.9
    assert compute_new_node_accuracy(updated) > 0.9
    assert updated["embedding"].equals(gs.update(previous_run, CURRENT_GRAPH)["embedding"])
    assert not updated.summary["embedding"]["chosen_with_labels"]


def test_supervised_run_is_updated_and_refitted_in_same_directory(tmp_path):
    out, label_file = tmp_path / "run", tmp_path / "labels.tsv"
    label_file.write_text("".join(f"x\t{node}\t{group}\n" for node, group in TRAIN_LABELS.items()))
    settings = FAST_SETTINGS | {"label_columns": ["2", "3"], "trees": 2}
    gs.run(PREVIOUS_GRAPH, label_file, out, **settings)
    with pytest.raises(InputError, match=r"folds.*--overwrite"):
        gs.update(out, CURRENT_GRAPH, out=out)
    assert compute_new_node_accuracy(gs.update(out, CURRENT_GRAPH, out=out, overwrite=True)) > 0.9

    label_file.write_text("x\t120\tgroup0\n")
    extended_graph = nx.compose(CURRENT_GRAPH, nx.Graph([(120, 0), (120, 1)]))
    refitted = gs.update(out, extended_graph, label_file, out, refit=True)
    assert refitted.summary["space"]["kept"]
    assert refitted.summary["evaluation"]["linear_svm"]["f1"] > 0.8
    assert get_label_pairs(refitted) == {*TRAIN_LABELS.items(), (120, "group0")}
    aligned_vectors = np.stack(refitted.by_node("embedding")["vector"])
    top_nodes = [nodes[0] for nodes in refitted["dimensions"]["top_nodes"]]
    assert np.array_equal(aligned_vectors[top_nodes].diagonal(), aligned_vectors.max(axis=0))


@pytest.mark.parametrize("new_labels", [None, {9: "group0"}])
def test_updated_features_must_not_leak_labels(new_labels):
    features = pd.DataFrame({"node": list(CURRENT_GRAPH), "colour": ["red", "blue"] * 60})
    previous_run = gs.predict(PREVIOUS_GRAPH, TRAIN_LABELS, features=features, **FAST_SETTINGS)
    with pytest.raises(InputError, match="copy of the labels in 'colour'"):
        gs.update(
            previous_run,
            CURRENT_GRAPH,
            new_labels,
            features=features.assign(colour=features.node.map(TRUE_LABELS)),
        )


def test_new_labels_are_read_against_stored_classes(tmp_path):
    stored = {node: int(node >= 60) for node in TRAIN_LABELS}
    previous_run = gs.predict(PREVIOUS_GRAPH, stored, **FAST_SETTINGS)
    rows = [(69, 1), (79, 1), *((node, -1) for node in range(40))]
    updated = gs.update(previous_run, CURRENT_GRAPH, write_rows(tmp_path / "new.tsv", rows))
    expected = {(node, str(label)) for node, label in (stored | {69: 1, 79: 1}).items()}
    assert get_label_pairs(updated) == expected


def test_new_label_in_other_case_joins_stored_class(initial_run):
    updated = gs.update(initial_run, CURRENT_GRAPH, {9: "GROUP0"})
    assert get_label_pairs(updated) == {*TRAIN_LABELS.items(), (9, "group0")}


def test_term_below_size_limit_returns_with_its_nodes():
    pairs = {*TRAIN_LABELS.items(), *((node, "rare") for node in (1, 2, 3, 50, 51))}
    previous_run = gs.predict(PREVIOUS_GRAPH, sorted(pairs), min_term_size=5, **FAST_SETTINGS)
    reduced = gs.update(previous_run, PREVIOUS_GRAPH.subgraph(range(10, 120)))
    assert reduced.summary["labels"]["classes"] == 3
    restored = gs.update(reduced, PREVIOUS_GRAPH)
    assert restored.summary["labels"]["classes"] == 4
    assert get_label_pairs(restored) == pairs


def test_absent_node_keeps_label_when_ids_become_integers():
    edges = [(str(u), str(v)) for u, v in [*PREVIOUS_GRAPH.edges, ("x", 1), ("007", 1)]]
    labels = {str(node): label for node, label in TRAIN_LABELS.items()}
    labels |= {"x": "group0", "007": "group2"}
    reduced = gs.update(gs.predict(edges, labels, **FAST_SETTINGS), PREVIOUS_GRAPH)
    restored = gs.update(reduced, edges)
    assert dict(restored["labels"].to_numpy()) == labels
    assert restored.summary["labels"]["labelled_nodes"] == len(labels)
