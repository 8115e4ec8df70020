"""Closed-form least-squares solvers: ridge regression and orthogonal Procrustes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg


def solve_ridge(
    gram: np.ndarray,
    cross_products: np.ndarray,
    penalty: ArrayLike,
    prior_mean: np.ndarray | None = None,
) -> np.ndarray:
    """Return the float64 W that minimizes `|X W - Y|^2 + penalty |W - prior_mean|^2`.

    `gram` is `X^T X` and `cross_products` is `X^T Y`; center X and Y first to fit an intercept.
    `penalty` is a positive scalar or one value per feature. `prior_mean` defaults to zero.
    """
    penalties = np.broadcast_to(np.asarray(penalty, np.float64), len(gram))
    if prior_mean is not None:
        cross_products = cross_products + (penalties * prior_mean.T).T
    # NumPy's factorization releases the GIL; SciPy's does not.
    lower = np.linalg.cholesky(gram + np.diag(penalties))
    return linalg.cho_solve((lower.T, False), cross_products, check_finite=False)


def solve_procrustes(cross_products: np.ndarray) -> np.ndarray:
    """Return the orthogonal R that minimizes `|X R - Y|`, from `cross_products = X^T Y`.

    R is also the orthogonal matrix nearest to `cross_products`, and has its shape and dtype.
    """
    left, _, right = np.linalg.svd(cross_products, full_matrices=False)
    return left @ right
