"""Reading a graph, and counting orbits, triads and graphlet adjacencies."""

import tempfile

import numpy as np
from scipy import sparse

import graphsep_spark as gs
from benchmarks.edge_arrays import read_rows
from benchmarks.generators import write_text_edges
from benchmarks.peers import counting as peers
from benchmarks.registry import benchmark
from benchmarks.timing import compute_checksum, time_call

OVER_100K_EDGES = (
    "biogrid-human", "facebook-pages", "coexpression-yeast", "squirrel", "github", "blogcatalog",
    "pp-pathways-human", "small-world", "caida-routers", "facebook-cornell5", "plc1m", "com-dblp",
)  # fmt: skip
FIVE_NODE_NETWORKS = (
    "pubmed", "coauthor-cs", "chameleon-filtered", "email-eu-core", "ppi-node2vec", "usa-airports",
    "chameleon", "biogrid-human", "facebook-pages", "small-world", "caida-routers", "github",
    "com-dblp",
)  # fmt: skip


@benchmark("15 orbits", ["cora", "chameleon", *OVER_100K_EDGES])
def measure_orbits(runner, name):
    """`count_orbits` on the largest component as a SciPy matrix, against EVOKE (`orbitsi` 0.2.0).
    Ours includes validating and renumbering the graph, and uses all cores; EVOKE uses one."""
    path = runner.inputs.get_component_matrix(name)
    return runner.compare(time_orbits, path, 4, peers={"EVOKE": peers.time_evoke})


@benchmark("73 orbits", FIVE_NODE_NETWORKS)
def measure_orbits_five_nodes(runner, name):
    """As for 15 orbits, with `graphlet_size=5`. EVOKE is too slow for denser graphs."""
    path = runner.inputs.get_component_matrix(name)
    return runner.compare(time_orbits, path, 5, peers={"EVOKE": peers.time_evoke})


def time_orbits(matrix_path, graphlet_size):
    A = sparse.load_npz(matrix_path)
    frame, cost = time_call(
        lambda: gs.count_orbits(A, graphlet_size=graphlet_size),
        lambda: gs.count_orbits(A[:500, :500], graphlet_size=graphlet_size),
    )
    return cost | {"answer": compute_checksum(frame.drop(columns="node").to_numpy())}


@benchmark("73 orbits of dense graphs", ["squirrel", "blogcatalog"], smoke=False)
def measure_orbits_five_nodes_dense(runner, name):
    """The whole command `count --graphlet-size 5 --exact`."""
    edges_path = runner.inputs.get_file(name)
    return runner.compare_command("count", edges_path, "--graphlet-size=5", "--exact")


@benchmark("Nine adjacency matrices", ["chameleon", "ppi-node2vec", "squirrel"])
def measure_adjacency(runner, name):
    """`graphlet_adjacency` on the largest component, exactly, against gradco 0.1.8."""
    path = runner.inputs.get_component_matrix(name)
    return runner.compare(time_adjacency, path, peers={"gradco": peers.time_gradco})


def time_adjacency(matrix_path):
    A = sparse.load_npz(matrix_path)
    matrices, cost = time_call(
        lambda: gs.graphlet_adjacency(A), lambda: gs.graphlet_adjacency(A[:500, :500])
    )
    return cost | {"answer": [compute_checksum(matrix) for matrix in matrices.values()]}


@benchmark("Adjacency table", ["email-eu-core", "coauthor-cs", "squirrel"])
def measure_adjacency_command(runner, name):
    """The whole command `adjacency`, which writes all nine matrices to Parquet."""
    return runner.compare_command("adjacency", runner.inputs.get_file(name))


@benchmark("Triad census", ["squirrel"])
def measure_triads(runner, name):
    """`count_orbits(directed=True)` on arcs in memory, which gives the 15 undirected and 33
    directed orbits of every node, against igraph's `triad_census`, which gives only the totals."""
    edges_path = runner.inputs.get_file(name)
    return runner.compare(time_triads, edges_path, peers={"igraph": peers.time_igraph_triads})


def time_triads(edges_path):
    arcs = read_rows(edges_path)
    frame, cost = time_call(
        lambda: gs.count_orbits(arcs, directed=True),
        lambda: gs.count_orbits(arcs[:2000], directed=True),
    )
    return cost | {"answer": frame.loc[:, "d3":"d32"].to_numpy().sum() // 3}


@benchmark("Reading an edge list", ["integers", "strings"])
def measure_reading(runner, case):
    """`plan` on 10 million text edges among a million nodes, against DuckDB. Both parse the file,
    drop duplicates and number the nodes; ours also sorts the adjacency lists and plans a run."""
    prefix, id_type = ("protein_", "VARCHAR") if case == "strings" else ("", "BIGINT")
    edge_count = runner.inputs.limit_size(10_000_000)
    path = runner.inputs.get_cached(f"{case}.tsv", write_text_edges, edge_count, prefix)
    return runner.compare(time_reading, path, id_type, peers={"DuckDB": peers.time_duckdb})


def time_reading(path, _id_type):
    options = {"representation": "adjacency", "dim": 2, "directed": False}
    result, cost = time_call(lambda: gs.plan(path, **options), lambda: gs.plan([(0, 1)], **options))
    return cost | {"answer": [result.summary["graph"][key] for key in ("nodes", "edges")]}


@benchmark("Sampled 4-node totals", ["chameleon", "blogcatalog", "com-dblp"])
def measure_sampling(runner, name):
    """The six 4-node totals at `sample_rate=0.1` against the exact ones, over 30 seeds."""
    return runner.call(
        compare_sampled_totals, runner.inputs.get_file(name), 4, runner.get_seeds(30)
    )


@benchmark("Sampled 5-node totals", ["squirrel", "blogcatalog", "facebook-pages"], smoke=False)
def measure_sampling_five_nodes(runner, name):
    """The 21 5-node totals at `sample_rate=0.1` against the exact ones, at one seed."""
    return runner.call(compare_sampled_totals, runner.inputs.get_file(name), 5, [0])


def compare_sampled_totals(edges_path, graphlet_size, seeds):
    def count_totals(**options):
        with tempfile.TemporaryDirectory() as directory:
            gs.count_orbits(edges_path, directory, graphlet_size=graphlet_size, **options)
            summary = gs.open_result(directory).summary
        start = 3 if graphlet_size == 4 else 9
        return summary["graphlet_totals"][start:], (summary["graphlet_standard_errors"] or [])[
            start:
        ]

    expected = np.array(count_totals(exact=True)[0], float)
    samples = np.array([count_totals(sample_rate=0.1, seed=seed) for seed in seeds])
    errors, standard_errors = np.abs(samples[:, 0] - expected), samples[:, 1]
    return {
        "median error": f"{np.median(errors / expected):.1%}",
        "largest error": f"{(errors / expected).max():.1%}",
        "within two standard errors": f"{(errors <= 2 * standard_errors).mean():.0%}",
        "within three": f"{(errors <= 3 * standard_errors).mean():.0%}",
    }
