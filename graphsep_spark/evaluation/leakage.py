"""Exclude from testing the nodes whose labels were used to select an embedding."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.embedding.provenance import SeenLabels
from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.metrics import count_class_sizes
from graphsep_spark.io.nodes.labels import Labels
from graphsep_spark.io.nodes.matching import build_indicator_matrix, find_indices

MIN_RELATED_CORRELATION = 0.3  # below it, two classes share under a tenth of their variance


def find_train_only_nodes(
    selection_labels: SeenLabels, ids: pa.Array, labels: Labels, fold_count: int
) -> np.ndarray:
    """Return a mask of the nodes whose labels, or correlated ones, the selection used."""
    is_train_only = np.full(len(ids), selection_labels.table is None)
    if selection_labels.table is not None:
        node_indices = find_indices(selection_labels.table["node"], ids)
        is_train_only[node_indices[node_indices >= 0]] = True
        if "label" in selection_labels.table.column_names:
            encoded_labels = pc.dictionary_encode(selection_labels.table["label"].combine_chunks())
            is_matched, shape = node_indices >= 0, (len(ids), len(encoded_labels.dictionary))
            selection_matrix = build_indicator_matrix(
                node_indices[is_matched], encoded_labels.indices.to_numpy()[is_matched], shape
            )
            shared_nodes = np.flatnonzero(is_train_only & labels.is_labeled)
            is_train_only &= _are_labelings_related(
                selection_matrix[shared_nodes], labels.label_matrix[shared_nodes]
            )
    if np.count_nonzero(labels.is_labeled & ~is_train_only) < fold_count and is_train_only.any():
        nested_f1_text = (
            "in the summary of the run that made it"
            if selection_labels.f1 is None
            else f"{selection_labels.f1:.3f}"
        )
        raise InputError(
            "This embedding was selected with labels, and too few of these are new to it for an"
            " unbiased score. Its linear F1, with the selection repeated inside each fold, is"
            f" {nested_f1_text}. For other folds use `graphsep run --labels`, or evaluate the"
            " result of `graphsep embed`."
        )
    return is_train_only


def _are_labelings_related(old_matrix: sparse.csr_array, new_matrix: sparse.csr_array) -> bool:
    """Return whether two classes correlate, or the labelings do (bias-corrected Cramer's V).

    If either labeling is constant, they are assumed to be related.
    """
    node_count = old_matrix.shape[0]
    old_sizes = count_class_sizes(old_matrix).astype(float)
    new_sizes = count_class_sizes(new_matrix).astype(float)
    contingency = sparse.coo_array(old_matrix.T.astype(float) @ new_matrix.astype(float))
    row_sizes, column_sizes = old_sizes[contingency.row], new_sizes[contingency.col]
    denominators = np.sqrt(
        row_sizes * (node_count - row_sizes) * column_sizes * (node_count - column_sizes)
    )
    is_varying = denominators > 0
    if not is_varying.any():
        return True
    correlations = (node_count * contingency.data - row_sizes * column_sizes)[
        is_varying
    ] / denominators[is_varying]
    degrees_of_freedom = np.count_nonzero(old_sizes) - 1, np.count_nonzero(new_sizes) - 1
    corrected_phi_squared = (
        np.sum(contingency.data**2 / (row_sizes * column_sizes))
        - 1
        - degrees_of_freedom[0] * degrees_of_freedom[1] / node_count
    )
    return bool(
        correlations.max() >= MIN_RELATED_CORRELATION
        or corrected_phi_squared >= MIN_RELATED_CORRELATION**2 * min(degrees_of_freedom)
    )
