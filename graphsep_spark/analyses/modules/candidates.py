"""Suggest annotations for a gene from the terms enriched in its module."""

import numpy as np
from scipy import sparse

from graphsep_spark.analyses.modules.enrichment import Enrichment


def find_candidate_annotations(
    node_modules: np.ndarray,
    label_matrix: sparse.csr_array,
    enrichment: Enrichment,
    max_per_gene: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return (genes, rows of `enrichment`) for each gene's most significant missing terms."""
    genes, rows = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for module in np.unique(enrichment.module):
        module_genes = np.flatnonzero(node_modules == module)
        enriched_rows = np.flatnonzero(enrichment.module == module)
        is_missing = ~label_matrix[module_genes][:, enrichment.term[enriched_rows]].toarray()
        gene, row = np.nonzero(is_missing & (is_missing.cumsum(axis=1) <= max_per_gene))
        genes.append(module_genes[gene])
        rows.append(enriched_rows[row])
    return np.concatenate(genes), np.concatenate(rows)
