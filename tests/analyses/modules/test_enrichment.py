import numpy as np
import pytest
from scipy import sparse, stats

from graphsep_spark.analyses.modules.candidates import find_candidate_annotations
from graphsep_spark.analyses.modules.enrichment import (
    compute_coverage,
    compute_enrichment,
    compute_shuffled_coverage,
)


def make_planted_annotations(seed, gene_count=150, term_count=14, module_count=5, lift=0.3):
    """Make term t more frequent in module t. Some genes, a module and a term are unannotated."""
    rng = np.random.default_rng(seed)
    modules = rng.permutation(np.arange(gene_count) % module_count)
    probabilities = 0.08 + lift * (modules[:, None] == np.arange(term_count))
    dense = rng.random((gene_count, term_count)) < probabilities
    dense[modules == module_count - 1] = False
    dense[:, -1] = False
    return modules, dense


def compute_reference_enrichment(modules, dense, fdr):
    """Return {(module, term): (p, q)} of significant Fisher tests, and the number of tests."""
    modules, dense = modules[dense.any(axis=1)], dense[dense.any(axis=1)]
    p_values = {}
    for module in np.unique(modules):
        for term in np.flatnonzero(dense.any(axis=0)):
            in_module, has_term = modules == module, dense[:, term]
            counts = [
                [np.sum(a & b) for b in (has_term, ~has_term)] for a in (in_module, ~in_module)
            ]
            p_values[module, term] = stats.fisher_exact(counts, alternative="greater")[1]
    q_values = stats.false_discovery_control(list(p_values.values()))
    pairs = zip(p_values.items(), q_values, strict=True)
    return {pair: (p, q) for (pair, p), q in pairs if q <= fdr}, len(p_values)


@pytest.mark.parametrize("fdr", [0.05, 0.4, 0.95])
@pytest.mark.parametrize("seed", range(6))
def test_enrichment_and_coverage_equal_scipy(seed, fdr):
    modules, dense = make_planted_annotations(seed)
    expected, test_count = compute_reference_enrichment(modules, dense, fdr)
    enrichment = compute_enrichment(modules, sparse.csr_array(dense), fdr)

    pairs = list(zip(enrichment.module, enrichment.term, strict=True))
    assert enrichment.test_count == test_count
    assert sorted(pairs) == sorted(expected)
    assert enrichment.p_value == pytest.approx([expected[pair][0] for pair in pairs], rel=1e-9)
    assert enrichment.q_value == pytest.approx([expected[pair][1] for pair in pairs], rel=1e-9)

    explained = {g for g, t in zip(*dense.nonzero(), strict=True) if (modules[g], t) in expected}
    assert compute_coverage(modules, sparse.csr_array(dense), enrichment) == pytest.approx(
        {
            "enriched_modules": len({module for module, _ in expected}) / 5,
            "gene_coverage": len(explained) / dense.any(axis=1).sum(),
            "functional_coverage": len({term for _, term in expected}) / dense.any(axis=0).sum(),
        }
    )


def test_terms_equal_to_modules_give_full_coverage():
    modules = np.arange(900) % 3  # more hits than a byte holds
    label_matrix = sparse.csr_array(modules[:, None] == np.arange(3))
    enrichment = compute_enrichment(modules, label_matrix, 0.05)
    assert enrichment.hits.tolist() == [300] * 3
    assert set(compute_coverage(modules, label_matrix, enrichment).values()) == {1.0}


def test_a_term_on_every_gene_is_not_enriched():
    modules, label_matrix = np.arange(40) % 2, sparse.csr_array(np.ones((40, 1), bool))
    enrichment = compute_enrichment(modules, label_matrix, 0.05)
    assert set(compute_coverage(modules, label_matrix, enrichment).values()) == {0.0}
    assert [
        len(array) for array in find_candidate_annotations(modules, label_matrix, enrichment, 5)
    ] == [0, 0]


def test_shuffled_labels_give_near_zero_coverage():
    modules, dense = make_planted_annotations(
        0, gene_count=2000, term_count=300, module_count=20, lift=0.6
    )
    label_matrix = sparse.csr_array(dense)
    seeds = np.random.SeedSequence(0).spawn(20)
    chance = [
        compute_shuffled_coverage(seed, modules, label_matrix, 0.05)["gene_coverage"]
        for seed in seeds
    ]
    assert (
        compute_coverage(modules, label_matrix, compute_enrichment(modules, label_matrix, 0.05))[
            "gene_coverage"
        ]
        > 0.6
    )
    assert np.mean(chance) < 0.005


@pytest.mark.parametrize("per_gene", [1, 2, 100])
def test_candidates_are_the_most_significant_missing_terms(per_gene):
    modules, dense = make_planted_annotations(1)
    label_matrix = sparse.csr_array(dense)
    enrichment = compute_enrichment(modules, label_matrix, 0.95)
    genes, rows = find_candidate_annotations(modules, label_matrix, enrichment, per_gene)
    assert len(genes) > 0
    for gene, module in enumerate(modules):
        is_missing = (enrichment.module == module) & ~dense[gene, enrichment.term]
        assert (
            enrichment.p_value[rows[genes == gene]].tolist()
            == (sorted(enrichment.p_value[is_missing])[:per_gene])
        )
        assert is_missing[rows[genes == gene]].all()
