"""Assign nodes to the training, validation and test sets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from graphsep_spark.analyses.gcn.network import Targets
from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.folds import build_stratified_folds
from graphsep_spark.evaluation.labels import load_labels
from graphsep_spark.io.nodes.labels import Labels
from graphsep_spark.io.nodes.splits import ABSENT, TEST, TRAIN, VALIDATION, NodeSplit, read_split
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.summary_records import DroppedRows, SummaryEntries, SummaryRecord

ROLE_NAMES = {TRAIN: "train", VALIDATION: "val", TEST: "test"}


@dataclass(frozen=True)
class NodeRoles:
    """The labels, and the split role of each node."""

    labels: Labels
    node_roles: np.ndarray  # TRAIN, VALIDATION, TEST or ABSENT

    def get_targets(self, role: int, rows: np.ndarray | slice = slice(None)) -> Targets:
        """Return the labeled nodes with `role`, indexed by their position in `rows`."""
        label_matrix = self.labels.label_matrix[rows]
        nodes = np.flatnonzero((self.node_roles[rows] == role) & (np.diff(label_matrix.indptr) > 0))
        return Targets(nodes, label_matrix.indices[label_matrix.indptr[nodes]])


def read_roles(
    resources: Resources,
    ids: pa.Array,
    label_source: Any,
    split_source: Any,
    reading_settings: ReadingSettings,
    seed: int,
) -> tuple[NodeRoles, list[SummaryRecord]]:
    """Read the labels and the optional split. Return the roles and the summary records."""
    loaded = load_labels(resources, label_source, ids, reading_settings)
    labels, notes = loaded.labels, loaded.notes
    # Stored under `gcn`: the top-level `labels` may belong to an evaluation in the same run.
    summary_records: list[SummaryRecord] = [
        SummaryEntries("gcn", {"labels": notes}),
        DroppedRows(notes["dropped"], "labels"),
    ]
    split = None
    if split_source is not None:
        split = read_split(split_source, ids, reading_settings)
        unused = {
            "node in no part of the split": labels.is_labeled[split.assignments == ABSENT].sum()
        }
        summary_records += [
            DroppedRows(split.summary["dropped"], "split"),
            DroppedRows(unused, "labels"),
        ]
    return NodeRoles(labels, _assign_roles(labels, split, seed)), summary_records


def _assign_roles(labels: Labels, split: NodeSplit | None, seed: int) -> np.ndarray:
    """Return each node's role. The test set defaults to a stratified fifth, or to fold 0.

    If there are no validation nodes, a quarter of the training nodes are held out for it, so
    that early stopping never uses a test label.
    """
    if labels.is_multilabel:
        raise InputError(
            "The GCN needs one label per node, but --labels is multi-label. Keep one label per "
            "node, or use `graphsep run`."
        )
    if split is None:
        roles = np.where(labels.is_labeled, TRAIN, ABSENT)
        roles[_sample_holdout(labels, roles, 5, seed)] = TEST
    elif split.kind == "folds":
        roles = np.select([split.assignments == 0, split.assignments > 0], [TEST, TRAIN], ABSENT)
    else:
        roles = split.assignments.copy()
    if not labels.is_labeled[roles == VALIDATION].any():
        roles[_sample_holdout(labels, roles, 4, seed)] = VALIDATION
    for role, name in ROLE_NAMES.items():
        if not labels.is_labeled[roles == role].any():
            raise InputError(f"--split has no labelled {name} node.")
    return roles


def _sample_holdout(labels: Labels, roles: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return a stratified sample of `1 / fold_count` of the labeled training nodes."""
    training_nodes = np.flatnonzero(labels.is_labeled & (roles == TRAIN))
    if len(training_nodes) < fold_count:
        raise InputError(
            f"A held-out set needs at least {fold_count} labelled training nodes; got "
            f"{len(training_nodes)}. Add labels, or pass a --split with train, val and test nodes."
        )
    return training_nodes[
        build_stratified_folds(labels.label_matrix[training_nodes], fold_count, seed)[0].test
    ]
