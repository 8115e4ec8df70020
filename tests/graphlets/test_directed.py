"""Directed orbits against brute force, and the triad census against NetworkX."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pytest

from graphsep_spark.graph.build import build_graph_from_edges
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.directed import count_directed_orbits
from graphsep_spark.graphlets.directed_catalog import ORBIT_ROLES
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore


def count_directed_network(network, budget, thread_count=1):
    """Return the directed orbit counts sorted by ID, and the triad census."""
    rows = [*network.edges, *((node, node) for node in network)]
    graph = build_graph_from_edges(*zip(*rows, strict=True), budget, directed=True)
    directed_orbits = count_directed_orbits(graph, Workers(thread_count), MemoryStore(), budget)
    return directed_orbits.counts.read_all()[graph.id_order], directed_orbits.census.triads


def count_by_brute_force(network):
    arcs = nx.to_numpy_array(network, dtype=int)
    directions, counts = arcs + 2 * arcs.T, np.zeros((len(arcs), 33), int)
    for u, v in network.to_undirected().edges:
        counts[[u, v], [directions[u, v] - 1, directions[v, u] - 1]] += 1
    for triple in combinations(network, 3):
        roles = {
            (u, (directions[u, v], directions[u, w], directions[v, w]))
            for u, v, w in permutations(triple)
        }
        for u, role in roles:
            if role.count(0) < 2 and role in ORBIT_ROLES:
                counts[u, ORBIT_ROLES.index(role)] += 1
    return counts


@pytest.mark.parametrize("density", [0.05, 0.2, 0.5, 0.9])
@pytest.mark.parametrize(("budget", "thread_count"), [(TaskBudget(), 1), (TaskBudget(8_000, 7), 3)])
def test_orbits_and_triads_are_exact_for_any_partitioning(density, budget, thread_count):
    network = nx.gnp_random_graph(24, density, seed=round(100 * density), directed=True)
    counts, triads = count_directed_network(network, budget, thread_count)
    assert np.array_equal(counts, count_by_brute_force(network))
    assert list(triads.items()) == list(nx.triadic_census(network).items())


def test_triad_orbits_are_the_30_automorphism_classes():
    seen_orbits = set()
    for name in nx.triadic_census(nx.DiGraph([(0, 1), (1, 2)])):
        triad = nx.convert_node_labels_to_integers(nx.triad_graph(name))
        if nx.is_weakly_connected(triad):
            counts, triads = count_directed_network(triad, TaskBudget())
            assert triads[name] == 1 == sum(triads.values())
            orbits = counts[:, 3:].argmax(axis=1)
            automorphisms = nx.isomorphism.DiGraphMatcher(triad, triad).isomorphisms_iter()
            equivalent_pairs = {pair for mapping in automorphisms for pair in mapping.items()}
            assert equivalent_pairs == {
                (u, v) for u in triad for v in triad if orbits[u] == orbits[v]
            }
            assert not seen_orbits & {*orbits}
            seen_orbits |= {*orbits}
    assert len(seen_orbits) == 30


def test_hub_counts_exceed_32_bits():
    leaf_count = 100_000
    graph = build_graph_from_edges(
        np.zeros(leaf_count, int), np.arange(1, leaf_count + 1), directed=True
    )
    triads = count_directed_orbits(graph, Workers(), MemoryStore(), TaskBudget()).census.triads
    assert triads["021D"] == leaf_count * (leaf_count - 1) // 2
    assert triads["003"] == leaf_count * (leaf_count - 1) * (leaf_count - 2) // 6
