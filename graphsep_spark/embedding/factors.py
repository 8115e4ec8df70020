"""Cached stages that compute thin factors of one matrix, by ONMTF or Laplacian eigenmaps."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.estimates import estimate_onmtf_cost
from graphsep_spark.embedding.matrices.building import RepresentationMatrix
from graphsep_spark.errors import InputError
from graphsep_spark.factorize.dimension import choose_dimension, get_default_dim
from graphsep_spark.factorize.onmtf import MIN_ROW_MAGNITUDE, FitHistory, factorize
from graphsep_spark.linalg.blocks import BlockMatrix, to_spans
from graphsep_spark.linalg.row_blocks import RowBlocks, compute_block_boundaries
from graphsep_spark.runtime.limits import require_memory
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.factorization import FactorizationSettings
from graphsep_spark.storage.store import Store

HASH_CODE_DENSITY = 1 / 16  # fraction of nonzero dimensions in a hash code


@dataclass(frozen=True)
class Factorization:
    """The stored factors `X ~ E S P^T` of the matrix `name`."""

    name: str
    E: BlockMatrix
    S: BlockMatrix
    P: BlockMatrix
    history: FitHistory


def resolve_dimension(
    resources: Resources, matrix: RepresentationMatrix, settings: EmbeddingSettings, seed: int
) -> int:
    """Return the factor dimension for `matrix`: explicit, default or automatically chosen."""
    if settings.dim != "auto":
        return settings.dim or get_default_dim(matrix.blocks.shape[0])
    stage_name = f"dim-{matrix.representation.name}"
    return resources.run_stage(
        stage_name, _choose_dimension, matrix, settings.dim_rule, seed
    ).metadata


def _choose_dimension(
    resources: Resources, _: Store, matrix: RepresentationMatrix, rule: Any, seed: int
) -> int:
    with resources.time_step("factorize"):
        return choose_dimension(matrix.blocks, resources.workers, seed, rule)


def factorize_matrix(
    resources: Resources,
    matrix: RepresentationMatrix,
    dim: int,
    settings: FactorizationSettings,
    seed: int,
) -> Factorization:
    """Return the ONMTF factors of `matrix`, from the stage cache if present."""
    name = matrix.representation.name
    if not matrix.nonzero_count:
        raise InputError(
            f"Every entry of {name} is zero. Lower --shift or change --representation."
        )
    stage = resources.run_stage(
        f"factors-{name}-{dim}", _compute_factors, matrix, dim, settings, seed
    )
    boundaries = compute_block_boundaries(matrix.blocks.shape[0])
    E, P = (
        BlockMatrix(stage.store.get_child(factor_name), boundaries, dim) for factor_name in "EP"
    )
    return Factorization(
        name, E, BlockMatrix(stage.store.get_child("S"), (0, dim), dim), P, stage.metadata
    )


def _compute_factors(
    resources: Resources,
    store: Store,
    matrix: RepresentationMatrix,
    dim: int,
    settings: FactorizationSettings,
    seed: int,
) -> FitHistory:
    blocks, workers = matrix.blocks, resources.workers
    node_count, description = blocks.shape[0], f"ONMTF of {matrix.representation.name}"
    copy_count = (not blocks.symmetric) + workers.is_remote
    required_bytes = estimate_onmtf_cost(
        node_count, dim, matrix.nonzero_count, copy_count, workers.is_remote, settings
    ).memory
    require_memory(
        required_bytes, resources.limits.free_bytes, description, "lower --dim or --top-k"
    )
    workers.refresh_workers()
    with resources.time_step("factorize"):
        factors = factorize(blocks, dim, settings, workers, seed, store.get_child("checkpoints"))
        E = factors.E
        task_args = [[*args, blocks] for args in zip(E.blocks, to_spans(E.boundaries), strict=True)]
        RowBlocks.from_tasks(
            workers, E.boundaries, dim, _assign_hash_codes, task_args, E
        ).write_blocks(store.get_child("E"))
        factors.P.write_blocks(store.get_child("P"))
        BlockMatrix.from_array(factors.S, store.get_child("S"))
    return FitHistory(*(getattr(factors, field.name) for field in fields(FitHistory)))


def _assign_hash_codes(E: np.ndarray, span: slice, matrix: BlockMatrix, out: np.ndarray) -> None:
    """Replace each constant row of E, which no dimension explains, with a sparse hash code.

    The hash key is the lowest index among the node and its row's columns, so the nodes of a small
    component share a code that differs from those of other components.
    """
    constant_rows = np.flatnonzero(E.min(axis=1) == MIN_ROW_MAGNITUDE)
    constant_rows = constant_rows[E[constant_rows].max(axis=1) == MIN_ROW_MAGNITUDE]
    out[:] = E
    if len(constant_rows):
        rows = sparse.csr_array(matrix.read_rows(span)[constant_rows])
        min_neighbors = np.minimum.reduceat(rows.indices, rows.indptr[:-1])
        hash_keys = np.minimum(min_neighbors, span.start + constant_rows).astype(np.uint64)
        hashes = _hash_integers(
            hash_keys[:, None] * np.uint64(E.shape[1]) + np.arange(E.shape[1], dtype="u8")
        )
        code_size = max(1, round(HASH_CODE_DENSITY * E.shape[1]))
        out[constant_rows] *= (
            hashes <= np.partition(hashes, code_size - 1, axis=1)[:, [code_size - 1]]
        )


def _hash_integers(values: np.ndarray) -> np.ndarray:
    """Hash each 64-bit value with two rounds of multiply and xorshift."""
    for _ in range(2):
        values = (values + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
        values ^= values >> np.uint64(29)
    return values


def build_eigenmaps(
    resources: Resources, matrix: RepresentationMatrix, dim: int, seed: int
) -> BlockMatrix:
    """Return the Laplacian eigenmaps of `matrix`, computed in a single process."""
    stage_name, node_count = f"eigenmaps-{matrix.representation.name}-{dim}", matrix.blocks.shape[0]
    return BlockMatrix(
        resources.run_stage(stage_name, _solve_eigenmaps, matrix, dim, seed).store,
        (0, node_count),
        dim,
    )


def _solve_eigenmaps(
    resources: Resources, store: Store, matrix: RepresentationMatrix, dim: int, seed: int
) -> bool:
    from graphsep_spark.structure.eigenmaps import eigenmaps  # SciPy's solvers load slowly

    required_bytes = 48 * (dim * matrix.blocks.shape[0] + matrix.nonzero_count)
    require_memory(
        required_bytes,
        resources.limits.driver_bytes,
        "The single-process eigensolver",
        "lower --dim",
    )
    with resources.time_step("eigenmaps"), use_single_thread():
        BlockMatrix.from_array(
            eigenmaps(matrix.blocks.read_all(), dim, seed).astype(np.float32), store
        )
    return True
