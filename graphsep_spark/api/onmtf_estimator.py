"""ONMTF as a scikit-learn transformer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import validation
from sklearn.utils.validation import check_is_fitted, check_non_negative

from graphsep_spark.errors import InputError
from graphsep_spark.factorize.dimension import choose_dimension, get_default_dim
from graphsep_spark.factorize.onmtf import factorize
from graphsep_spark.factorize.projection import project_rows
from graphsep_spark.linalg.blocks import Block, BlockMatrix
from graphsep_spark.pipeline.support.arguments import Arguments
from graphsep_spark.pipeline.support.validation import build_arguments
from graphsep_spark.runtime.connection import open_workers
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.storage.store import MemoryStore

# A method of BaseEstimator before scikit-learn 1.6.
_validate_data = getattr(validation, "validate_data", None) or BaseEstimator._validate_data


@dataclass(frozen=True, kw_only=True)
class _OnmtfSettings(EmbeddingSettings, Arguments):
    """The settings against which the estimator's parameters are validated."""


class ONMTF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Factorize a non-negative matrix, dense or sparse, as `X ~ E S P^T` with P near orthogonal.

    The parameters are the settings of the same names. `dim` is a number, `"auto"`, or None for
    128 or half the shorter side if that is less. `dask` is a scheduler's address or a Client.

    After `fit`, `E_`, `S_` and `P_` are the factors, `error_` is `|X - E S P^T| / |X|`, and
    `factors_` has the history. `transform` gives each row the non-negative vector that fits it
    best, so training rows and new rows are treated alike.

    >>> import numpy as np
    >>> ONMTF(dim=2).fit_transform(np.kron(np.eye(2), np.ones((3, 3)))).shape
    (6, 2)
    """

    def __init__(
        self,
        dim: int | str | None = None,
        *,
        solver: str = "fast",
        max_rounds: int = 500,
        tolerance: float | None = None,
        restarts: int = 0,
        l1: float = 0.0,
        l2: float = 0.0,
        node_vectors: str = "E",
        dim_rule: str = "energy",
        seed: int = 0,
        cores: int | None = None,
        dask: Any = None,
    ) -> None:
        self.dim = dim
        self.solver = solver
        self.max_rounds = max_rounds
        self.tolerance = tolerance
        self.restarts = restarts
        self.l1 = l1
        self.l2 = l2
        self.node_vectors = node_vectors
        self.dim_rule = dim_rule
        self.seed = seed
        self.cores = cores
        self.dask = dask

    def fit(self, X: Any, y: Any = None) -> "ONMTF":
        """Factorize `X` and return `self`. `y` is ignored."""
        settings = build_arguments(_OnmtfSettings, self.get_params(deep=False))
        X = self._validate_matrix(X, reset=True)
        matrix = BlockMatrix.from_array(X, MemoryStore(), symmetric=_is_symmetric(X))
        with open_workers(self.dask, settings.thread_count) as workers:
            if settings.dim == "auto":
                dim = choose_dimension(matrix, workers, settings.seed, settings.dim_rule)
            else:
                dim = settings.dim or get_default_dim(min(X.shape))
            factors = factorize(matrix, dim, settings, workers, settings.seed).gathered()
        self.factors_ = factors
        self.E_, self.S_, self.P_, self.error_ = factors.E, factors.S, factors.P, factors.error
        self._n_features_out = dim
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Return the non-negative least-squares vector of each row of `X`."""
        check_is_fitted(self)
        X = self._validate_matrix(X, reset=False)
        E = project_rows(X, self.factors_, self.l1, self.l2)
        return E if self.node_vectors == "E" else E @ self.S_

    def __sklearn_clone__(self) -> "ONMTF":
        # The default would deep-copy a Dask client, which cannot be copied.
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _validate_matrix(self, X: Any, reset: bool) -> Block:
        """Return `X` as a non-negative float32 array or canonical CSR array."""
        try:
            X = _validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=reset)
            check_non_negative(X, "ONMTF")
        except ValueError as error:
            raise InputError(str(error)) from error
        if sparse.issparse(X):
            X = sparse.csr_array(X, copy=not X.has_canonical_format)
            X.sum_duplicates()
        return X


def _is_symmetric(X: Block) -> bool:
    return X.shape[0] == X.shape[1] and not (X != X.T).sum()
