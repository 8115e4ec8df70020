"""5-node orbits, degree-preserving random graphs, and orbit exports."""

import io
import math
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import graphsep_spark as gs
from graphsep_spark.embedding.matrices.gdv import compute_orbit_weights
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.graph.build import build_graph_from_edges
from graphsep_spark.graph.loading import read_network
from graphsep_spark.graphlets import five_node_costs
from graphsep_spark.graphlets.catalog import CATALOG, GRAPHLET_BY_ORBIT, count_contained_orbits
from graphsep_spark.graphlets.random_graphs import rewire_edges
from graphsep_spark.graphlets.stages import get_gdv_orbit_counts
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.report.graphlet_drawings import HIGHLIGHT_COLOR, draw_graphlet
from graphsep_spark.results.run_context import open_run
from graphsep_spark.settings.reading import FileSettings
from tests.brute_force import generate_random_network
from tests.full_results import count
from tests.networks import generate_communities
from tests.shared_data import DATA, needs_data

FIVE_NODES = {"graphlet_size": 5}
NETWORK, GROUPS = generate_communities(group_size=25)


@cache
def find_node_orbits(edges):
    """Map nodes to orbits by NetworkX's isomorphism test. Only the numbering is the package's."""
    subgraph = nx.Graph(edges)
    for graphlet in CATALOG:
        if len(graphlet.edges) == len(edges) and (
            mapping := find_isomorphism(subgraph, nx.Graph(graphlet.edges))
        ):
            return {node: graphlet.orbits[mapping[node]] for node in subgraph}
    return {}


def find_isomorphism(graph, other_graph):
    return next(nx.isomorphism.GraphMatcher(graph, other_graph).isomorphisms_iter(), None)


def count_by_brute_force(network):
    counts = np.zeros((len(network), 73), int)
    for size in range(2, 6):
        index_pairs = list(combinations(range(size), 2))
        for nodes in combinations(network, size):
            edges = tuple((i, j) for i, j in index_pairs if network.has_edge(nodes[i], nodes[j]))
            if len(node_orbits := find_node_orbits(edges)) == size:
                for index, orbit in node_orbits.items():
                    counts[nodes[index], orbit] += 1
    return counts


def count_orbit_array(network, **settings):
    return gs.count_orbits(network, **FIVE_NODES | settings).drop(columns="node").to_numpy()


def test_catalog_has_all_connected_graphs_and_automorphism_orbits():
    atlas = [
        atlas_graph for atlas_graph in nx.graph_atlas_g()[2:53] if nx.is_connected(atlas_graph)
    ]
    shapes = [nx.Graph(graphlet.edges) for graphlet in CATALOG]
    assert [
        sum(nx.is_isomorphic(atlas_graph, shape) for shape in shapes) for atlas_graph in atlas
    ] == [1] * 30
    for k, (graphlet, shape) in enumerate(zip(CATALOG, shapes, strict=True)):
        automorphisms = list(nx.isomorphism.GraphMatcher(shape, shape).isomorphisms_iter())
        for node, orbit in enumerate(graphlet.orbits):
            equivalent_nodes = {other for other in shape if graphlet.orbits[other] == orbit}
            assert {automorphism[node] for automorphism in automorphisms} == equivalent_nodes
            assert GRAPHLET_BY_ORBIT[orbit] == k
            assert draw_graphlet(k, orbit).count(HIGHLIGHT_COLOR) == len(equivalent_nodes)


def test_orbit_weights_follow_dependency_counts():
    dependency_counts = [1, 2, 2, 2, 3, 4, 3, 3, 4, 3, 4, 4, 4, 4, 3]
    assert np.count_nonzero(count_contained_orbits(5), axis=1)[:15].tolist() == dependency_counts
    ratio = compute_orbit_weights(5)[72] / compute_orbit_weights(5)[0]
    assert ratio == pytest.approx(1 - math.log(4) / math.log(73))


@pytest.mark.parametrize("seed", range(12))
def test_73_orbits_equal_brute_force_for_any_partitioning(seed):
    network = generate_random_network(13, 0.1 + 0.075 * seed, seed)
    partitioning = {
        "partitions": 1 + seed,
        "cores": 1 + seed % 3,
        "task_memory": "2kB" if seed % 2 else None,
    }
    assert np.array_equal(count_orbit_array(network, **partitioning), count_by_brute_force(network))


def test_multiword_bitsets_equal_closed_form():
    """In a complete multipartite graph, a node set's graphlet is determined by its nodes' parts."""
    sizes = (1, 2, 30, 45, 70, 3)
    network, expected = nx.complete_multipartite_graph(*sizes), np.zeros((len(sizes), 73), int)
    for part_counts in np.ndindex(*(min(size, 4) + 1 for size in sizes)):
        if 2 <= sum(part_counts) <= 5:
            parts = np.repeat(range(len(sizes)), part_counts)
            edges = [(i, j) for i, j in combinations(range(len(parts)), 2) if parts[i] != parts[j]]
            for index, orbit in find_node_orbits(tuple(edges)).items():
                expected[parts[index], orbit] += math.prod(map(math.comb, sizes, part_counts))
    assert np.array_equal(
        count_orbit_array(network), np.repeat(expected.T // sizes, sizes, axis=1).T
    )


@pytest.mark.parametrize("seed", range(3))
def test_binary_search_of_hub_list_is_exact(seed):
    """Each count is a polynomial of degree at most four in the hub's leaf count."""

    def build_network_with_leaves(leaf_count):
        network = generate_random_network(9, 0.4 + 0.15 * seed, seed)
        network.add_edges_from((0, 9 + leaf) for leaf in range(leaf_count))
        return network

    small_counts = np.array(
        [count_by_brute_force(build_network_with_leaves(leaf_count))[:9] for leaf_count in range(5)]
    )
    expected = sum(math.comb(300, k) * np.diff(small_counts, k, axis=0)[0] for k in range(5))
    assert np.array_equal(count_orbit_array(build_network_with_leaves(300))[:9], expected)


@needs_data
@pytest.mark.parametrize("name", ["cora", "usa-airports", "chameleon", "ppi-node2vec"])
def test_orbit_sums_equal_evoke(name):
    network = nx.read_edgelist(DATA / name / "edges.tsv.gz")
    largest = max(nx.connected_components(network), key=len)
    frame = gs.count_orbits(DATA / name / "edges.tsv.gz", **FIVE_NODES, directed=False)
    sums = frame[frame.pop("node").astype(str).isin(largest)].sum()
    expected = pd.read_csv(DATA / "orbit-sums.tsv", sep="\t", index_col=0).loc[name]
    assert sums.to_dict() == expected.to_dict()


def build_star_edges(leaf_count):
    return pd.DataFrame({"src": 0, "dst": np.arange(1, leaf_count + 1)})


def test_counts_use_full_int64_range_and_overflow_raises():
    max_leaf_count = 121_977
    assert math.comb(max_leaf_count, 4) < 2**63 <= math.comb(max_leaf_count + 1, 4)
    result = count(build_star_edges(max_leaf_count), **FIVE_NODES, exact=True)
    assert result["orbits"]["o23"].max() == result.summary["graphlet_totals"][11]
    assert result.summary["graphlet_totals"][11] == math.comb(max_leaf_count, 4)
    with pytest.raises(TooLargeError, match="64-bit"):
        count(build_star_edges(max_leaf_count + 1), **FIVE_NODES)


def test_estimates_are_unbiased_with_calibrated_errors():
    network = generate_random_network(40, 0.5, 0)
    exact = count(network, **FIVE_NODES)
    runs = [
        count(network, **FIVE_NODES, sample_rate=0.4, seed=seed, partitions=1) for seed in range(8)
    ]
    expected = np.array(exact.summary["graphlet_totals"])
    totals, errors = (
        np.array([run.summary[f"graphlet_{key}"] for run in runs])
        for key in ("totals", "standard_errors")
    )
    assert (totals[:, :9] == expected[:9]).all() and not errors[:, :9].any()
    scores = (totals - expected)[:, 9:] / np.sqrt((errors[:, 9:] ** 2).mean(axis=0))
    assert np.abs(scores.mean(axis=0)).max() < 4 / math.sqrt(len(runs))
    assert 0.6 < scores.std() < 1.5
    assert runs[0]["orbits"]["o72"].sum() == pytest.approx(5 * totals[0, 29])
    assert runs[0]["orbits"]["o14"].tolist() == exact["orbits"]["o14"].tolist()


def test_estimates_are_independent_of_color_batch_size(monkeypatch):
    expected = count_orbit_array(NETWORK, sample_rate=0.3)
    monkeypatch.setattr(five_node_costs, "SAMPLE_NODES_PER_BATCH", 1)
    assert expected[:, 15:].any() and np.array_equal(
        count_orbit_array(NETWORK, sample_rate=0.3), expected
    )


def test_memory_limit_reduces_threads_before_sampling():
    ring = pd.DataFrame({"src": np.arange(200_000), "dst": np.roll(np.arange(200_000), 1)})

    def plan_stage(memory, cores):
        settings = {"representation": "line", "dim": 2, "memory": memory, "cores": cores}
        return gs.plan(ring, **FIVE_NODES, **settings).summary["plan"][2]

    single_core = plan_stage("600MB", 1)
    multi_core = plan_stage("600MB", 8)
    low_memory = plan_stage("500MB", 1)
    assert (single_core["method"], multi_core["method"], low_memory["method"]) == (
        "exact",
        "exact",
        "sampled at 0.1",
    )
    assert multi_core["memory"] <= 600e6 and low_memory["memory"] <= 500e6


def plan_five_node_stage(**settings):
    stages = gs.plan(NETWORK, representation="line", **FIVE_NODES, **settings).summary["plan"]
    return next(stage for stage in stages if stage["stage"] == "5-node orbits")


def test_work_limit_samples_as_planned_and_reports_sampling():
    work_limit = {"max_work": plan_five_node_stage()["work"] / 2}
    assert (plan_five_node_stage()["method"], plan_five_node_stage(**work_limit)["method"]) == (
        "exact",
        "sampled at 0.1",
    )
    message = "Counts of 5-node graphlets are estimated from 16 edge samples at rate 0.1."
    assert count(NETWORK, **FIVE_NODES, **work_limit).summary["approximated"] == [message]
    assert not count(NETWORK, **FIVE_NODES, **work_limit, exact=True).summary["approximated"]
    assert np.array_equal(count_orbit_array(NETWORK, **work_limit), count_orbit_array(NETWORK))
    with pytest.raises(TooLargeError, match="5-node orbits"):
        count(build_star_edges(20_000), **FIVE_NODES, memory="10MB", cores=2)


def test_features_have_73_orbits_within_work_limit():
    def get_run_summary(**settings):
        return gs.run(NETWORK, dim=4, **settings).summary

    four_node_summary, five_node_summary = get_run_summary(), get_run_summary(**FIVE_NODES)
    assert five_node_summary["embedding"]["width"] - four_node_summary["embedding"][
        "width"
    ] == 3 * (73 - 11)
    assert len(five_node_summary["graphlet_totals"]) == 30 and not five_node_summary["approximated"]
    limited_summary = get_run_summary(**FIVE_NODES, max_work=plan_five_node_stage()["work"] / 2)
    assert limited_summary["embedding"]["width"] == four_node_summary["embedding"]["width"]
    assert any("stop at four nodes" in line for line in limited_summary["approximated"])


def test_gcn_needs_five_nodes_to_separate_5_and_6_cycles():
    network = nx.disjoint_union_all([nx.cycle_graph(5)] * 12 + [nx.cycle_graph(6)] * 10)
    labels, settings = {node: node < 60 for node in network}, {"gcn_input": ["gdv"], "epochs": 30}
    assert gs.gcn(network, labels, **settings, **FIVE_NODES).summary["gcn"]["test_accuracy"] == 1
    assert gs.gcn(network, labels, **settings).summary["gcn"]["test_accuracy"] < 0.6


def test_unsupported_five_node_settings_raise():
    with pytest.raises(InputError, match="up to four nodes"):
        gs.graphlet_adjacency(NETWORK, **FIVE_NODES)
    with pytest.raises(InputError, match="graphlet_size cannot be 6"):
        count_orbit_array(NETWORK, graphlet_size=6)
    with pytest.raises(InputError, match="Give `out`"):
        count_orbit_array(NETWORK, random_graphs=5)


def test_rewiring_preserves_degrees_and_samples_uniformly():
    graph, rng = build_graph_from_edges(*np.array(NETWORK.edges).T), np.random.default_rng(0)
    random_network_graph = nx.from_pandas_edgelist(
        rewire_edges(graph, rng).to_pandas(), "src", "dst"
    )
    assert [
        random_network_graph.degree[node] for node in range(graph.node_count)
    ] == graph.degrees.tolist()
    assert not nx.number_of_selfloops(random_network_graph)
    # Of the 70 graphs on six nodes of degree two, 10 are two triangles.
    ring = build_graph_from_edges(*np.array(nx.cycle_graph(6).edges).T)
    samples = (zip(*rewire_edges(ring, rng).to_pydict().values(), strict=True) for _ in range(700))
    assert 70 < Counter(nx.is_connected(nx.Graph(list(edges))) for edges in samples)[False] < 130


def test_random_graphs_stay_bipartite():
    edges = [(u, v - 15) for u, v in nx.bipartite.random_graph(15, 15, 0.3, seed=0).edges]
    statistics = count(edges, bipartite=True, random_graphs=3).summary["random_graphs"]
    assert statistics["means"][2] == 0 and statistics["standard_deviations"][5] > 0


@pytest.mark.parametrize("bipartite", [False, True])
def test_rewiring_preserves_in_out_and_reciprocal_degrees(bipartite):
    network = nx.gnp_random_graph(30, 0.2, seed=0, directed=True)
    if bipartite:
        network = nx.bipartite.random_graph(15, 15, 0.3, seed=0, directed=True)
    args = CountArguments(network, directed=True, bipartite=bipartite)
    with open_run(args) as run:
        graph = read_network(run.resources, network, args.select_settings(FileSettings)).graph
        original, randomized = graph.read_edge_rows(direction="out").toarray(), np.zeros((30, 30))
        src, dst = np.array([*rewire_edges(graph, np.random.default_rng(0)).to_pydict().values()])
        assert (
            not bipartite
            or (graph.get_right_side_mask()[src] != graph.get_right_side_mask()[dst]).all()
        )
    np.add.at(randomized, (src, dst), 1)
    for select_edges in (lambda A: A, lambda A: A.T, lambda A: A * A.T):
        assert np.array_equal(
            select_edges(original).sum(axis=1), select_edges(randomized).sum(axis=1)
        )
        assert (select_edges(original) * select_edges(randomized)).sum() < 0.6 * select_edges(
            original
        ).sum()


def test_feed_forward_loops_have_high_triad_z_score(tmp_path):
    network = nx.disjoint_union_all([nx.DiGraph([(0, 1), (1, 2), (0, 2)])] * 30)
    result = count(network, out=tmp_path, directed=True, random_graphs=8, export=["csv"])
    statistics = result.summary["random_graphs"]["triads"]
    assert statistics["030T"]["z_score"] > 10 and statistics["300"]["z_score"] is None
    totals = pd.read_csv(tmp_path / "graphlets.csv", index_col="name")
    assert (len(totals), totals["copies"]["030T"]) == (9 + 13, 30)
    assert totals["z_score"]["030T"] == pytest.approx(statistics["030T"]["z_score"])
    assert result.report().count("Mean at random") == 2


def test_z_scores_and_exports(tmp_path):
    network = nx.relabel_nodes(NETWORK, {0: "=1+1", 1: "é"} | {k: f"n{k}" for k in range(2, 75)})
    frame = gs.count_orbits(
        network, tmp_path, export=["csv", "word2vec"], random_graphs=6, **FIVE_NODES
    )
    content = (tmp_path / "orbits.csv").read_bytes()
    assert content.startswith(b"\xef\xbb\xbf") and content.count(b"\xef\xbb\xbf") == 1
    exported = pd.read_csv(io.BytesIO(content)).replace("'=1+1", "=1+1")
    assert exported.sort_values("node").to_numpy().tolist() == frame.to_numpy().tolist()
    assert (tmp_path / "orbits.txt").read_text("utf-8").startswith("75 73\n")

    totals = pd.read_csv(tmp_path / "graphlets.csv", index_col="name")
    assert totals["copies"]["triangle"] == sum(nx.triangles(network).values()) // 3
    assert totals["z_score"]["triangle"] > 3 and np.isnan(totals["z_score"]["edge"])
    scores = (totals["copies"] - totals["random_mean"]) / totals["random_deviation"]
    np.testing.assert_allclose(totals["z_score"].dropna(), scores[totals["z_score"].notna()])
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count('class="shape"') == 30 and "z-score" in page
    with pytest.raises(InputError, match=r"orbits\.csv"):
        gs.count_orbits(network, tmp_path)


def test_features_fall_back_to_four_nodes_on_overflow():
    with open_run(args := CountArguments(build_star_edges(130_000), **FIVE_NODES)) as run:
        graph = read_network(run.resources, args.graph, args.select_settings(FileSettings)).graph
        orbits, (approximation,) = get_gdv_orbit_counts(run.resources, graph, args)
        assert orbits.graphlet_size == 4 and "stop at four nodes" in approximation.message
        with pytest.raises(TooLargeError, match="64-bit"):
            get_gdv_orbit_counts(run.resources, graph, replace(args, exact=True))
