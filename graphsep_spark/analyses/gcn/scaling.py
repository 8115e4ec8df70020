"""Scale and concatenate groups of node features."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from graphsep_spark.analyses.gcn.network import Features
from graphsep_spark.linalg.blocks import to_dense
from graphsep_spark.linalg.scaling import Standardizer

SPARSE_DENSITY = 0.25  # features with a lower fraction of non-zeros are treated as sparse


def fit_scaler(training_features: Features) -> Callable[[Features], Features]:
    """Fit a scaling function on `training_features`.

    Sparse features stay sparse: columns are scaled to a maximum magnitude of 1, then rows to an
    L1 norm of 1. Dense features are standardized.
    """
    if (training_features != 0).sum() >= SPARSE_DENSITY * np.prod(training_features.shape):
        standardizer = Standardizer.from_array(to_dense(training_features)).with_total_variance()
        return lambda features: standardizer.transform(to_dense(features))
    column_maxima = abs(sparse.csr_array(training_features)).max(axis=0).toarray().ravel()
    column_scaling = _invert_diagonal(column_maxima)

    def scale_sparse(features: Features) -> Features:
        scaled = sparse.csr_array(features) @ column_scaling
        row_scaling = _invert_diagonal(abs(scaled).sum(axis=1))
        return sparse.csr_array(row_scaling @ scaled, dtype=np.float32)

    return scale_sparse


def concatenate_features(feature_groups: list[Features]) -> Features:
    """Stack feature groups horizontally as float32. The result is sparse if any group is."""
    if all(isinstance(group, np.ndarray) for group in feature_groups):
        return np.hstack(feature_groups).astype(np.float32, copy=False)
    return sparse.csr_array(
        sparse.hstack([sparse.csr_array(group) for group in feature_groups]), dtype=np.float32
    )


def _invert_diagonal(diagonal: np.ndarray) -> sparse.dia_array:
    return sparse.diags_array(1 / np.where(diagonal > 0, diagonal, 1))
