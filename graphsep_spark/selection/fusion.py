"""Select and weight the views to fuse, from one set of training nodes.

Ridge regression on class indicators is a proxy for the linear SVM, because its validation error
and marginal likelihood both follow from a Gram matrix without refitting.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.views import ViewKey
from graphsep_spark.evaluation.features import FeatureScaler, ViewArrays
from graphsep_spark.evaluation.metrics import count_class_sizes, find_largest_classes
from graphsep_spark.linalg import lapack

_MAX_CLASSES = 256
_PENALTIES = np.geomspace(0.01, 1000, 16)
_WARMUP_ITERATIONS = 4
_MIN_LIKELIHOOD_GAIN = 1.0


class ViewRegression:
    """Ridge regression of class indicators on views, using only the labels of `rows`."""

    def __init__(self, views: ViewArrays, label_matrix: sparse.csr_array, rows: np.ndarray) -> None:
        self.views, self.rows = views, rows
        label_matrix = label_matrix[rows]
        self.targets = label_matrix[:, find_largest_classes(label_matrix, _MAX_CLASSES)].astype(
            np.float32
        )
        class_counts = count_class_sizes(self.targets)
        self.total_sum_of_squares = max(float(class_counts @ (1 - class_counts / len(rows))), 1e-9)

    def score_view(self, view_key: ViewKey) -> float:
        """Return the fraction of label variance explained, by generalized cross-validation."""
        gram, products = self._compute_moments([view_key])
        spectrum, basis = lapack.compute_eigenpairs(gram)
        spectrum = np.maximum(spectrum, 0, dtype=float)
        inverse = 1 / (spectrum + _PENALTIES[:, None])
        shrinkage = spectrum * inverse
        explained = (inverse * (2 - shrinkage)) @ np.sum((basis.T @ products) ** 2, axis=1)
        residual_dof_ratio = np.maximum(1 - (1 + shrinkage.sum(axis=1)) / len(self.rows), 1e-9)
        residual_ratio = np.maximum(1 - explained / self.total_sum_of_squares, 1e-5)
        return float(1 - np.min(residual_ratio / residual_dof_ratio**2))

    def fit_view_weights(
        self, view_keys: Sequence[ViewKey], max_views: int
    ) -> dict[ViewKey, float]:
        """Return weights for up to `max_views` views, in descending order, with unit L2 norm.

        Each view's coefficients have a separate prior variance, which MacKay's updates move to
        the maximum of the marginal likelihood. Views are removed one at a time, lowest gain first,
        because two redundant views both have a low gain.
        """
        gram, products = self._compute_moments(view_keys)
        column_views = np.repeat(
            np.arange(len(view_keys)), [self.views[view_key].shape[1] for view_key in view_keys]
        )
        variances = dict.fromkeys(range(len(view_keys)), 1 / len(view_keys))
        remaining_iterations = _WARMUP_ITERATIONS
        while remaining_iterations:
            variances, gains = self._update_variances(variances, column_views, gram, products)
            weakest = min(gains, key=gains.__getitem__)
            remaining_iterations = remaining_iterations - 1
            is_redundant = gains[weakest] < _MIN_LIKELIHOOD_GAIN and len(gains) > 1
            if remaining_iterations < 2 and (is_redundant or len(gains) > max_views):
                del variances[weakest]
                is_kept, remaining_iterations = column_views != weakest, 2
                column_views = column_views[is_kept]
                gram = gram[is_kept][:, is_kept]
                products = products[is_kept]
        total = sum(variances.values())
        descending = sorted(variances, key=variances.__getitem__, reverse=True)
        return {view_keys[i]: float(np.sqrt(variances[i] / total)) for i in descending}

    def _update_variances(
        self,
        variances: dict[int, float],
        column_views: np.ndarray,
        gram: np.ndarray,
        products: np.ndarray,
    ) -> tuple[dict[int, float], dict[int, float]]:
        """Return updated variances, and each view's gain: twice its log likelihood per class."""
        scale = np.sqrt([variances[owner] for owner in column_views.tolist()], dtype=np.float32)[
            :, None
        ]
        precision = np.multiply(gram, scale, order="F")
        precision *= scale.T
        precision[np.diag_indices(len(gram))] += 1
        whitener = lapack.compute_inverse_cholesky(precision)
        whitened = whitener @ (products * scale)
        unexplained = self.total_sum_of_squares - np.sum(whitened**2, dtype=float)
        noise = max(unexplained, 1e-5 * self.total_sum_of_squares) / len(self.rows)
        updated, gains = {}, {}
        for view_index, variance in variances.items():
            start, stop = np.searchsorted(column_views, [view_index, view_index + 1])
            view_columns = whitener[start:, start:stop]  # the rows above `start` are zero
            means, covariance = view_columns.T @ whitened[start:], view_columns.T @ view_columns
            effective_parameters = max(len(covariance) - np.trace(covariance, dtype=float), 1e-9)
            # The upper bound keeps the precision positive definite under float32 rounding.
            bounds = 1e-9, 2e5 / len(self.rows)
            updated[view_index] = float(
                np.clip(variance * np.sum(means**2) / (noise * effective_parameters), *bounds)
            )
            view_whitener = lapack.compute_inverse_cholesky(covariance)
            gains[view_index] = float(
                np.sum((view_whitener @ means) ** 2) / noise
                - 2 * np.log(view_whitener.diagonal()).sum()
            )
        return updated, gains

    def _compute_moments(self, view_keys: Sequence[ViewKey]) -> tuple[np.ndarray, np.ndarray]:
        """Return `X^T X` and `X^T Y`, with each view centered and scaled to total variance 1."""
        features = FeatureScaler.fit(self.views, dict.fromkeys(view_keys, 1), self.rows).transform(
            self.rows
        )
        gram, products = features.T @ features, (self.targets.T @ features).T
        # Fortran order avoids a copy in LAPACK.
        return gram.T * np.float32(len(view_keys)), products * np.float32(len(view_keys) ** 0.5)
