"""Feature matrices of a fold: weighted views, standardized on its training nodes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphsep_spark.embedding.views import normalize_view_weights
from graphsep_spark.linalg.blocks import split_range, to_spans
from graphsep_spark.linalg.scaling import Standardizer

ViewArrays = Mapping[Any, np.ndarray]  # unsupervised vectors by view key, one row per node
FeatureWeights = Mapping[Any, float]  # the views to use, and their weights

_CHUNK_ROWS = 256  # stays in the CPU cache between passes


@dataclass(frozen=True)
class FeatureScaler:
    """Standardizes columns, and scales each view to a variance proportional to its weight squared.

    The total variance is one, so hyperparameters are independent of the feature count.
    """

    views: list[np.ndarray]
    standardizers: list[Standardizer]

    @classmethod
    def fit(
        cls, views: ViewArrays, view_weights: FeatureWeights, train_rows: np.ndarray
    ) -> "FeatureScaler":
        """Return a scaler with the column statistics of `train_rows`."""
        standardizers = []
        for view_key, weight in normalize_view_weights(view_weights).items():
            fitted = Standardizer.from_moments(*_compute_mean_and_std(views[view_key], train_rows))
            standardizers.append(fitted.with_total_variance(weight**2))
        return cls([views[view_key] for view_key in view_weights], standardizers)

    def transform(self, rows: np.ndarray) -> np.ndarray:
        """Return the scaled, concatenated float32 features of `rows`."""
        spans = to_spans(np.cumsum([0, *(view.shape[1] for view in self.views)]).tolist())
        features = np.empty((len(rows), spans[-1].stop), np.float32)
        for chunk in split_range(len(rows), _CHUNK_ROWS):
            for view, standardizer, span in zip(self.views, self.standardizers, spans, strict=True):
                standardizer.transform(view[rows[chunk]], out=features[chunk, span])
        return features


def concatenate_views(
    views: ViewArrays, view_weights: FeatureWeights, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return the weighted views concatenated by column, without standardization."""
    weights = normalize_view_weights(view_weights).items()
    return np.hstack([np.float32(weight) * views[key][rows] for key, weight in weights], dtype="f4")


def _compute_mean_and_std(view: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation over `rows`, in chunks."""
    # Shifting by an approximate mean avoids catastrophic cancellation.
    origin = view[rows[:: 1 + len(rows) // _CHUNK_ROWS]].mean(axis=0)
    sums, squares = np.zeros((2, view.shape[1]))
    for chunk in split_range(len(rows), _CHUNK_ROWS):
        values = view[rows[chunk]] - origin
        sums += values.sum(axis=0)
        squares += np.einsum("ij,ij->j", values, values)
    mean = sums / len(rows)
    return origin + mean, np.sqrt(np.maximum(squares / len(rows) - mean**2, 0))
