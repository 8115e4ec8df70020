"""Test which terms are over-represented in which modules."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.stats import false_discovery_control, hypergeom


@dataclass(frozen=True)
class Enrichment:
    """The significant (module, term) pairs, sorted by module and then by p-value.

    Of the `background_size` annotated genes, `term_genes` have the term, `module_genes` are in
    the module, and `hits` satisfy both.
    """

    module: np.ndarray
    term: np.ndarray
    hits: np.ndarray
    module_genes: np.ndarray
    term_genes: np.ndarray
    p_value: np.ndarray
    q_value: np.ndarray
    background_size: int
    test_count: int


def compute_enrichment(
    node_modules: np.ndarray, label_matrix: sparse.csr_array, fdr: float
) -> Enrichment:
    """Run one-sided hypergeometric tests with a single Benjamini-Hochberg correction.

    `label_matrix[gene, term]` is boolean. Unannotated genes are excluded. Every pair of a module
    with an annotated gene and a non-empty term counts as a test, even if they do not overlap.
    """
    is_annotated = np.diff(label_matrix.indptr) > 0
    background_size = int(is_annotated.sum())
    module_genes = np.bincount(node_modules[is_annotated], minlength=node_modules.max() + 1)
    term_genes = np.bincount(label_matrix.indices, minlength=label_matrix.shape[1])
    test_count = int(np.count_nonzero(module_genes)) * int(np.count_nonzero(term_genes))

    overlap = sparse.coo_array(_build_indicator_matrix(node_modules).T @ label_matrix)
    pairs = np.stack(
        [overlap.row, overlap.col, overlap.data, module_genes[overlap.row], term_genes[overlap.col]]
    )
    # The tail sum is slow; its first term is a lower bound that rules out most pairs.
    first_term = np.exp(hypergeom.logpmf(pairs[2], background_size, pairs[3], pairs[4]))
    pairs = pairs[:, adjust_p_values(0.999 * first_term, test_count) <= fdr]
    # Many pairs have the same three counts.
    counts, inverse = np.unique(pairs[2:], axis=1, return_inverse=True)
    p_value = hypergeom.sf(counts[0] - 1, background_size, counts[1], counts[2])[inverse.ravel()]
    q_value = adjust_p_values(p_value, test_count)

    order = np.lexsort((pairs[1], p_value, pairs[0]))
    order = order[q_value[order] <= fdr]
    module, term, hits, in_module, in_term = pairs[:, order]
    return Enrichment(
        module,
        term,
        hits,
        in_module,
        in_term,
        p_value[order],
        q_value[order],
        background_size,
        test_count,
    )


def adjust_p_values(p_values: np.ndarray, test_count: int) -> np.ndarray:
    """Return Benjamini-Hochberg q-values among `test_count` tests; unlisted tests have p = 1."""
    return np.minimum(false_discovery_control(p_values) * test_count / max(len(p_values), 1), 1)


def compute_coverage(
    node_modules: np.ndarray, label_matrix: sparse.csr_array, enrichment: Enrichment
) -> dict[str, float]:
    """Return three fractions: modules with an enriched term, annotated genes with a term
    enriched in their module, and terms enriched in any module.
    """
    genes = np.repeat(np.arange(len(node_modules)), np.diff(label_matrix.indptr))
    term_count = label_matrix.shape[1]
    is_enriched = np.isin(
        node_modules[genes] * term_count + label_matrix.indices,
        enrichment.module * term_count + enrichment.term,
    )
    return {
        "enriched_modules": _count_distinct(enrichment.module) / _count_distinct(node_modules),
        "gene_coverage": _count_distinct(genes[is_enriched]) / enrichment.background_size,
        "functional_coverage": _count_distinct(enrichment.term)
        / _count_distinct(label_matrix.indices),
    }


def compute_shuffled_coverage(
    seed: np.random.SeedSequence,
    node_modules: np.ndarray,
    label_matrix: sparse.csr_array,
    fdr: float,
) -> dict[str, float]:
    """Return the coverage after randomly permuting the annotated genes' term sets.

    Module sizes, term sizes and the overlaps between terms are preserved.
    """
    is_annotated = np.diff(label_matrix.indptr) > 0
    shuffled = node_modules.copy()
    shuffled[is_annotated] = np.random.default_rng(seed).permutation(node_modules[is_annotated])
    return compute_coverage(shuffled, label_matrix, compute_enrichment(shuffled, label_matrix, fdr))


def _build_indicator_matrix(node_modules: np.ndarray) -> sparse.csr_array:
    gene_count = len(node_modules)
    return sparse.csr_array(
        (np.ones(gene_count, np.int64), node_modules, np.arange(gene_count + 1))
    )


def _count_distinct(values: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(values)))
