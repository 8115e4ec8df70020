"""Work, memory and disk estimates for embedding. Memory is the total over all workers."""

from dataclasses import dataclass

from graphsep_spark.factorize.svd import OVERSAMPLING
from graphsep_spark.linalg.row_blocks import compute_block_boundaries
from graphsep_spark.settings.factorization import FactorizationSettings

ENTRY_BYTES = 8  # per sparse entry on a worker: a column index and a value
TYPICAL_PRODUCT_COUNTS = {"fast": 24, "textbook": 1000}  # matrix products per factorization
MULTIPLIES_PER_WORK_UNIT = 16  # multiply-adds that take as long as one counting step
WRITING_COPIES = 3  # of a block, while it is fused and encoded
# Per-node memory in addition to the blocks, assuming eight-byte ids.
LABELS_BYTES_PER_NODE = 130  # on the driver, with labels: ids, classes and ten folds
WORKER_BYTES_PER_NODE = 16  # in a worker that measures homophily: classes and folds


@dataclass(frozen=True)
class Cost:
    """Work units, memory bytes and disk bytes of one step."""

    work: float
    memory: float
    disk: float


def estimate_onmtf_cost(
    node_count: int,
    dim: int,
    entry_count: float,
    copy_count: int,
    is_remote: bool,
    settings: FactorizationSettings,
) -> Cost:
    """Estimate the cost of ONMTF with `copy_count` copies of the matrix in memory.

    A cluster holds one copy, and an asymmetric matrix needs one more for its transpose.
    """
    # E, P and a product; the textbook solver's new factor; the best restart; a cluster's slices.
    array_count = 3 + (settings.solver == "textbook") + 2 * bool(settings.restarts) + is_remote
    memory = (
        4 * node_count * (array_count * dim + OVERSAMPLING) + copy_count * ENTRY_BYTES * entry_count
    )
    product_count = min(TYPICAL_PRODUCT_COUNTS[settings.solver], 2 * settings.max_rounds + 8) * (
        1 + settings.restarts
    )
    return Cost(
        product_count * dim * (entry_count + node_count * dim) / MULTIPLIES_PER_WORK_UNIT,
        memory,
        8 * node_count * dim,
    )


def estimate_diffusion_cost(node_count: int, edge_count: int, dim: int, step_count: int) -> Cost:
    return Cost(
        step_count * dim * (2 * edge_count + 4 * node_count) / MULTIPLIES_PER_WORK_UNIT,
        12 * node_count * dim,
        4 * node_count * dim,
    )


def estimate_writing_cost(
    node_count: int, embedding_dim: int, factor_dim: int, slot_count: int
) -> Cost:
    """Estimate the cost of writing `embedding` and `factors`, whose zeros compress well."""
    block_bytes = 4 * compute_block_boundaries(node_count)[1] * embedding_dim
    return Cost(
        node_count * embedding_dim,
        slot_count * WRITING_COPIES * block_bytes,
        node_count * (3 * embedding_dim + 2 * factor_dim),
    )
