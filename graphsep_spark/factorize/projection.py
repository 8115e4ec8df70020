"""Projection of new rows onto fitted ONMTF factors."""

import numpy as np

from graphsep_spark.factorize.kernels import run_coordinate_descent
from graphsep_spark.factorize.onmtf import Factors, rescale_tiny_rows
from graphsep_spark.linalg.blocks import Block

SWEEP_COUNT = 200
HESSIAN_JITTER = 1e-7  # keeps the Hessian diagonal positive for unused dimensions


def project_rows(rows: Block, factors: Factors[np.ndarray], l1: float, l2: float) -> np.ndarray:
    """Return the non-negative E minimizing `|rows - E S P^T|`, with l1 and l2 on E S."""
    E = np.empty((rows.shape[0], len(factors.S)), np.float32)
    project_products(
        rows @ factors.P, factors.S, factors.P.T @ factors.P, l1, l2, SWEEP_COUNT, out=E
    )
    return E


def project_products(
    products: np.ndarray,
    S: np.ndarray,
    right_gram: np.ndarray,
    l1: float,
    l2: float,
    sweep_count: int,
    out: np.ndarray,
) -> None:
    """Solve `project_rows` from `products = rows @ P` and `right_gram = P^T P`."""
    scale = float(S.max())
    S = S.astype(np.float64) / scale
    hessian = S @ (right_gram + l2 * np.eye(len(S))) @ S.T
    hessian += HESSIAN_JITTER * np.diag(np.diag(hessian) + HESSIAN_JITTER)
    target = ((products - np.float32(l1)) @ (S.T / scale)).astype(np.float32, order="C")
    zeros = np.zeros(len(S), np.float32)
    run_coordinate_descent(
        target, zeros, target, zeros[0], hessian.astype(np.float32), zeros, sweep_count, out
    )
    rescale_tiny_rows(out, products.sum(axis=1), out=out)
