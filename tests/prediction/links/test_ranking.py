"""Candidate generation, the top-k accumulator and the test's metrics."""

from itertools import combinations

import networkx as nx
import numpy as np

from graphsep_spark.prediction.links.candidates import CandidateGenerator, SearchLimits
from graphsep_spark.prediction.links.edges import PairSpace
from graphsep_spark.prediction.links.evaluation import compute_metrics
from graphsep_spark.prediction.links.ranking import TopPairs
from tests.prediction.links.graphs import build_graph, compute_dense_baselines


def test_each_node_proposes_the_best_by_every_baseline():
    network = nx.powerlaw_cluster_graph(150, 3, 0.4, seed=0)
    generator = CandidateGenerator(build_graph(network), SearchLimits(2, 2, 0, 10**9))
    sources, targets, priorities = generator.generate_candidates(np.arange(150, dtype=np.uint32))
    baselines = compute_dense_baselines(network)
    assert generator.truncated_count == 0
    assert np.allclose(priorities[:3], [scores[sources, targets] for scores in baselines])
    for u in network:
        proposed, excluded = targets[sources == u], [u, *network[u]]
        assert len({*proposed}) == len(proposed) and not {*proposed} & {*excluded}
        for scores in baselines:
            best = np.sort(np.delete(scores[u], excluded))[-2 - network.degree(u) :]
            assert np.allclose(np.sort(scores[u, proposed])[-len(best) :], best)


def test_search_over_the_step_limit_is_truncated_and_counted():
    generator = CandidateGenerator(build_graph(nx.star_graph(3000)), SearchLimits(5, 5, 5, 1))
    sources, targets, _ = generator.generate_candidates(np.arange(3001, dtype=np.uint32))
    assert generator.truncated_count >= 3000
    assert {*sources} == {*range(1, 3001)} and (targets != 0).all() and (targets != sources).all()


def test_top_pairs_are_independent_of_batching():
    rng = np.random.default_rng(0)
    pairs = PairSpace(200).pack_pairs(*np.transpose(list(combinations(range(200), 2))))
    scores, results = rng.integers(0, 50, len(pairs)).astype(np.float32), []
    for batch_count in (1, 40):
        top = TopPairs(700)
        for rows in np.array_split(rng.permutation(2 * len(pairs)) % len(pairs), batch_count):
            top.add_pairs(pairs[rows], scores[rows])
        results.append(top.compute_top())
    assert np.array_equal(results[0][0], results[1][0]) and len({*results[0][0]}) == 700
    assert np.array_equal(results[0][1], np.sort(scores)[::-1][:700])


def test_hits_at_50_scales_to_the_sampled_non_edges():
    positives, is_hit = np.arange(200.0), np.arange(300) % 4 == 0
    for negatives in (np.arange(200.0), np.arange(200.0).repeat(7)):
        metrics = compute_metrics(positives, negatives, is_hit, 200)
        assert (metrics.hits_at_50, metrics.precision_at_k, metrics.hits_at_100) == (
            0.245,
            0.25,
            25,
        )
