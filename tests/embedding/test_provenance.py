"""An embedding selected with labels is tested only on labels that the selection did not use."""

import shutil

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import graphsep_spark as gs
from graphsep_spark.embedding.provenance import SeenLabels
from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.leakage import find_train_only_nodes
from graphsep_spark.io.nodes.labels import Labels
from tests.evaluation.helpers import build_label_matrix

GRAPH = nx.Graph(nx.planted_partition_graph(3, 50, 0.2, 0.04, seed=0).edges)
CLASSES = {node: f"c{node // 50}" for node in range(150)}
SEEN_LABELS = {node: label for node, label in CLASSES.items() if node % 2}
FAST_SETTINGS = {"folds": 4, "trees": 5}
UNTESTED_REASON = "labelled node: seen when the embedding was chosen, so not tested"


@pytest.fixture(scope="module")
def embedding_sources(tmp_path_factory):
    run_directory, copy_directory = (tmp_path_factory.mktemp(name) for name in ("run", "away"))
    result = gs.run(
        GRAPH,
        SEEN_LABELS,
        run_directory,
        dim=8,
        candidates=["gpmi0", "gpmi1"],
        export=["csv", "word2vec"],
        **FAST_SETTINGS,
    )
    embedding_paths = [
        run_directory / f"embedding.{extension}" for extension in ("parquet", "csv", "txt")
    ]
    copy = shutil.copytree(embedding_paths[0], copy_directory / "copy.parquet")
    return [
        result,
        run_directory,
        *embedding_paths,
        copy,
        next(copy.iterdir()),
        result["embedding"][::-1],
    ]


def test_seen_labels_are_rejected_for_every_source(embedding_sources):
    renamed = {node: label.replace("c", "group ") for node, label in SEEN_LABELS.items()}
    held_out_f1 = f"{embedding_sources[0].summary['evaluation']['linear_svm']['f1']:.3f}"
    for index, source in enumerate(embedding_sources):
        with pytest.raises(InputError, match=held_out_f1 if index < 5 else "selected with labels"):
            gs.evaluate(source, renamed, **FAST_SETTINGS)


def test_seen_labels_are_used_only_for_training(embedding_sources):
    for source in embedding_sources:
        result = gs.evaluate(source, CLASSES, **FAST_SETTINGS)
        assert result.summary["dropped"][UNTESTED_REASON] == 75
        assert result.summary["evaluation"]["linear_svm"]["f1"] > 0.9


def test_split_excludes_seen_nodes_from_test_set(embedding_sources):
    split = pd.DataFrame(
        {"node": range(150), "split": np.where(np.arange(150) % 10 < 2, "test", "train")}
    )
    # The seen test nodes get a label that no classifier would give them.
    corrupted_labels = CLASSES | {node: f"c{(node // 50 + 1) % 3}" for node in range(1, 150, 10)}
    scores = gs.evaluate(embedding_sources[0], corrupted_labels, split=split, trees=5).summary[
        "evaluation"
    ]
    assert scores["linear_svm"]["micro_f1"] > 0.85


def test_unrelated_labels_of_the_same_nodes_are_scored(embedding_sources):
    unrelated_labels = {node: f"k{node // 2 % 2}" for node in SEEN_LABELS}
    result = gs.evaluate(embedding_sources[1], unrelated_labels, **FAST_SETTINGS)
    assert UNTESTED_REASON not in result.summary["dropped"]
    assert result.summary["evaluation"]["labelled_nodes"] == 75


def test_supervised_embedding_is_rejected_as_features(embedding_sources):
    for source in embedding_sources[2:]:
        with pytest.raises(InputError, match="labels helped"):
            gs.evaluate(np.eye(150), CLASSES, features=source, **FAST_SETTINGS)


def test_provenance_is_read_from_summary_without_file_metadata(embedding_sources, tmp_path):
    """Run format 1 wrote no provenance metadata in its Parquet files."""
    run_directory = shutil.copytree(
        embedding_sources[1], tmp_path / "old", ignore=shutil.ignore_patterns(".graphsep")
    )
    for part in (run_directory / "embedding.parquet").iterdir():
        pq.write_table(pq.read_table(part).replace_schema_metadata(), part)
    for source in (run_directory, run_directory / "embedding.parquet"):
        with pytest.raises(InputError, match="selected with labels"):
            gs.evaluate(source, SEEN_LABELS, **FAST_SETTINGS)


@pytest.mark.parametrize("merged_first", [False, True])
def test_merged_classes_count_as_seen_labels(merged_first):
    nodes = np.arange(800)
    seen_classes, new_classes = (nodes % 40, nodes % 2)[:: -1 if merged_first else 1]
    seen = SeenLabels(pa.table({"node": nodes, "label": seen_classes.astype(str)}))
    labels = Labels(build_label_matrix(new_classes), list(map(str, np.unique(new_classes))))
    with pytest.raises(InputError, match="selected with labels"):
        find_train_only_nodes(seen, pa.array(nodes), labels, 10)
