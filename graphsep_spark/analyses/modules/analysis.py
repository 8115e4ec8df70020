"""Cluster an embedding into modules and test them for term enrichment."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from graphsep_spark.analyses.modules.clustering import (
    choose_module_count,
    cluster_nodes,
    get_sample_size,
)
from graphsep_spark.analyses.modules.enrichment import (
    Enrichment,
    compute_coverage,
    compute_enrichment,
    compute_shuffled_coverage,
)
from graphsep_spark.analyses.modules.settings import ModuleSettings
from graphsep_spark.analyses.modules.space import ModuleSpace
from graphsep_spark.errors import InputError
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.summary_records import Approximation, SummaryFields, SummaryRecord


@dataclass(frozen=True)
class ModulesSummary(SummaryFields):
    """Module count, enrichment counts and coverage."""

    section = "modules"
    count: int
    width: int
    annotated_genes: int
    terms: int
    tests: int
    fdr: float
    enrichments: int
    enriched_modules: float
    gene_coverage: float
    functional_coverage: float
    shuffled: dict[str, float]  # the three coverages under shuffled labels
    space: str


@dataclass(frozen=True)
class ModuleAnalysis:
    """Each node's module, the enriched terms and the summary records."""

    node_modules: np.ndarray
    enrichment: Enrichment
    summary_records: list[SummaryRecord]


def analyze_modules(
    module_space: ModuleSpace,
    label_matrix: sparse.csr_array,
    settings: ModuleSettings,
    workers: Workers,
    seed: int,
) -> ModuleAnalysis:
    """Cluster `module_space`, which must be independent of the labels, and test each module."""
    if label_matrix.nnz == 0:
        raise InputError("No embedded node has a label. Check that both files use the same ids.")
    space = module_space.space
    settings.check_module_count(space.node_count)
    module_count = choose_module_count(space.node_count, settings.modules)
    node_modules = cluster_nodes(space, module_count, seed, workers)
    enrichment = compute_enrichment(node_modules, label_matrix, settings.fdr)
    seeds = np.random.SeedSequence(seed).spawn(settings.shuffles)
    shared = workers.broadcast_value(node_modules), workers.broadcast_value(label_matrix)
    shuffled_coverages = workers.map(
        compute_shuffled_coverage, seeds, *shared, settings.fdr, label="Shuffling labels"
    )
    summary = ModulesSummary(
        count=int(node_modules.max()) + 1,
        width=space.count_columns(space.views),
        annotated_genes=enrichment.background_size,
        terms=len(np.unique(label_matrix.indices)),
        tests=enrichment.test_count,
        fdr=settings.fdr,
        enrichments=len(enrichment.module),
        **compute_coverage(node_modules, label_matrix, enrichment),
        shuffled={
            name: float(np.mean([shuffled[name] for shuffled in shuffled_coverages]))
            for name in shuffled_coverages[0]
        },
        space=module_space.description,
    )
    sample_size = get_sample_size(space.node_count, module_count)
    approximations = (
        [Approximation.CENTROID_SAMPLE(nodes=sample_size)] if sample_size < space.node_count else []
    )
    return ModuleAnalysis(node_modules, enrichment, [summary, *approximations])
