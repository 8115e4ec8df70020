"""Similarity measures. Each converts a stored table's partition into rows and compares them."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa

from graphsep_spark.analyses.orbit_tables import get_exact_graphlet_size
from graphsep_spark.embedding.matrices.gdv import compute_orbit_weights
from graphsep_spark.embedding.tables import to_matrix
from graphsep_spark.errors import InputError
from graphsep_spark.graphlets.catalog import ORBIT_COUNT, get_gdv_orbits
from graphsep_spark.linalg.scaling import normalize_rows


@dataclass(frozen=True)
class CosineSimilarity:
    """Cosine similarity of embedding vectors."""

    table = "embedding"
    metric = "METRIC_INNER_PRODUCT"  # the FAISS metric for `to_index_vectors`
    exact_pairs = 4e8  # pairs that an exact search compares in a few seconds

    def extract_rows(self, partition: pa.Table) -> np.ndarray:
        return to_matrix(partition["vector"])

    def compare_all_pairs(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the (query, row) similarity matrix."""
        return normalize_rows(queries) @ rows.T / _compute_norms(rows)  # avoids a copy of the rows

    def compare_elementwise(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the similarities along the last axis of two broadcastable arrays."""
        return (
            np.einsum("...i,...i->...", queries, rows)
            / _compute_norms(queries)
            / _compute_norms(rows)
        )

    def to_index_vectors(self, rows: np.ndarray) -> np.ndarray:
        return normalize_rows(rows)

    def from_index_vectors(self, vectors: np.ndarray) -> np.ndarray:
        return vectors


def _compute_norms(rows: np.ndarray) -> np.ndarray:
    """Return the L2 norms along the last axis, with 1 for a zero row."""
    squares = np.einsum("...i,...i->...", rows, rows)
    return np.sqrt(np.where(squares > 0, squares, np.float32(1)))


@dataclass(frozen=True)
class GdvSimilarity:
    """Graphlet degree vector similarity over 11 orbits, or all 73 if their counts are exact."""

    table = "orbits"
    metric = "METRIC_L1"
    exact_pairs = 4e7

    def extract_rows(self, partition: pa.Table) -> np.ndarray:
        """Return `log(1 + count)` for the exactly counted orbits."""
        if (graphlet_size := get_exact_graphlet_size(partition)) < 4:
            raise InputError(
                "--by role needs exact 4-node orbit counts, but this run's are sampled."
                " Count again without --sample-rate."
            )
        counts = [partition[f"o{k}"].to_numpy() for k in get_gdv_orbits(graphlet_size)]
        return np.log1p(np.column_stack(counts)).astype(np.float32)

    def compare_all_pairs(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the (query, row) similarity matrix."""
        return self.compare_elementwise(queries[:, None], rows[None])

    def compare_elementwise(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the similarities along the last axis of two broadcastable arrays."""
        # The rows hold ln(count + 1), so these are 1 / ln(count + 2).
        query_scales, row_scales = (1 / np.logaddexp(logs, 0) for logs in (queries, rows))
        distances = (
            weight
            * abs(queries[..., k] - rows[..., k])
            * np.minimum(query_scales[..., k], row_scales[..., k])
            for k, weight in enumerate(_get_orbit_weights(rows))
        )
        return 1 - reduce(np.add, distances)

    def to_index_vectors(self, rows: np.ndarray) -> np.ndarray:
        """Return vectors whose L1 distance approximates the GDV distance."""
        return _get_orbit_weights(rows) * np.log(rows + np.float32(0.6))

    def from_index_vectors(self, vectors: np.ndarray) -> np.ndarray:
        """Invert `to_index_vectors`."""
        return np.exp(vectors / _get_orbit_weights(vectors)) - np.float32(0.6)


def _get_orbit_weights(rows: np.ndarray) -> np.ndarray:
    return compute_orbit_weights(4 if rows.shape[-1] < ORBIT_COUNT else 5)


SimilarityMeasure = CosineSimilarity | GdvSimilarity
SIMILARITY_MEASURES: dict[str, SimilarityMeasure] = {
    "community": CosineSimilarity(),
    "role": GdvSimilarity(),
}
