"""The commands `temporal`, `multiplex`, `topology` and `gcn`, from text files to the answer."""

import numpy as np
from scipy import sparse

import graphsep_spark as gs
from benchmarks.edge_arrays import build_adjacency, read_rows
from benchmarks.generators import write_contacts, write_layers, write_rows
from benchmarks.inputs import GENERATED_PREFIX
from benchmarks.peers.structure import time_answer, time_peer
from benchmarks.registry import benchmark

COLUMNS = ["1", "2", "3"]


def count_reachable_pairs(path):
    return gs.temporal(path, columns=COLUMNS).summary["temporal"]["reachable_pairs"]


def compute_coupling_sweep(path, _shift_invert):
    return gs.multiplex(path, columns=COLUMNS)["coupling_sweep"]["lambda_2"].tolist()


def compute_betti_numbers(path):
    result = gs.topology(path, directed=False)
    is_weighted = "filtration" in result.summary["topology"]
    bar_counts = np.bincount(result["persistence"]["dimension"]).tolist() if is_weighted else []
    return result.summary["betti"] + bar_counts


def train_gcn(edges_path, labels_path, split_path, epochs, features_path=None):
    options = {"split": split_path, "features": features_path, "epochs": epochs, "patience": epochs}
    return gs.gcn(edges_path, labels_path, directed=False, **options).summary["gcn"][
        "test_accuracy"
    ]


FUNCTIONS = {
    "temporal": count_reachable_pairs,
    "multiplex": compute_coupling_sweep,
    "topology": compute_betti_numbers,
    "gcn": train_gcn,
}


def time_ours(command, warm_up_args, args):
    return time_answer(FUNCTIONS[command], warm_up_args, args)


def get_contacts(inputs, contact_count, node_count):
    contact_count = inputs.limit_size(contact_count)
    args = contact_count, inputs.limit_size(node_count), contact_count // 10
    return inputs.get_cached(f"contacts-{contact_count}.tsv", write_contacts, *args)


def get_text_edges(inputs, name, weighted=False):
    """Return a generated graph's distinct edges as text, optionally with distinct weights."""

    def write_edges(path):
        edges = read_rows(inputs.get_file(name))
        columns = sparse.triu(build_adjacency(edges, edges.max() + 1), k=1).nonzero()
        weights = [1 + np.random.default_rng(0).permutation(len(columns[0]))] * weighted
        write_rows(path, np.column_stack([*columns, *weights]))

    if not name.startswith(GENERATED_PREFIX):
        return inputs.get_file(name)
    return inputs.get_cached(f"{name}{'-weighted' * weighted}.tsv", write_edges)


@benchmark("Temporal reachability", ["30000", "300000"])
def measure_temporal(runner, contact_count):
    """Exact `temporal` on this many random contacts, 30 per node, against reticula's estimate."""
    warm_up_path = get_contacts(runner.inputs, 30_000, 1000)
    path = get_contacts(runner.inputs, contact_count, int(contact_count) // 30)
    args = "temporal", [warm_up_path], [path]
    return runner.compare(
        time_ours, *args, peers={"reticula": time_peer}, environment="peers-3.12", rtol=0.1
    )


@benchmark("Estimated temporal reachability", ["48000", "480000"], smoke=False)
def measure_temporal_estimate(runner, contact_count):
    """The estimate that `temporal` uses past `--max-work`, against the exact count, on this many
    random contacts, three per node."""
    path = get_contacts(runner.inputs, contact_count, int(contact_count) // 3)
    return runner.call(compare_reach_estimate, path)


def compare_reach_estimate(path):
    runs = [gs.temporal(path, columns=COLUMNS, max_work=work) for work in (1e15, 1)]
    exact, estimate = (run["reach"][["reaches", "reached_by"]].to_numpy() + 1 for run in runs)
    seconds = [run.summary["timings"]["reachability"] for run in runs]
    error = np.sqrt(np.mean((estimate / exact - 1) ** 2))
    return {"exact, s": seconds[0], "estimate, s": seconds[1], "RMS error": f"{error:.2%}"}


@benchmark("Multiplex spectra", ["500", "5000"])
def measure_multiplex(runner, node_count):
    """`multiplex` on three power-law layers of this many nodes, against SciPy's `eigsh` in its
    faster mode: shift-invert on the smaller graph."""

    def get_args(size):
        size = runner.inputs.limit_size(size)
        return [runner.inputs.get_cached(f"layers-{size}.tsv", write_layers, size), size < 5000]

    args = "multiplex", get_args(500), get_args(node_count)
    return runner.compare(time_ours, *args, peers={"eigsh": time_peer}, rtol=1e-5, atol=1e-12)


@benchmark(
    "Persistent homology",
    [
        "generated-10000",
        "generated-100000",
        "generated-100000 weighted",
        "facebook-pages",
        "github",
    ],
)
def measure_topology(runner, case):
    """`topology` against GUDHI's Ripser, in which our weighted case spends half of its own time."""
    name, _, weighted = case.partition(" ")
    warm_up_path = get_text_edges(runner.inputs, "generated-10000")
    args = "topology", [warm_up_path], [get_text_edges(runner.inputs, name, bool(weighted))]
    return runner.compare(time_ours, *args, peers={"GUDHI": time_peer})


@benchmark("GCN training", ["generated-5000", "generated-50000", "cora"])
def measure_gcn(runner, name):
    """`gcn`, which trains on one core, against PyTorch Geometric with the same network, split and
    optimizer: 50 epochs on the generated graphs, and 200 on cora with its words."""
    inputs = runner.inputs

    def get_args(name):
        if not name.startswith(GENERATED_PREFIX):
            paths = [inputs.get_file(name, table) for table in ("edges", "labels", "split")]
            return [*paths, 200, inputs.get_file(name, "features")]
        labels = read_rows(inputs.get_file(name, "labels"))
        rng = np.random.default_rng(0)
        roles = rng.choice(["train", "val", "test"], len(labels), p=[0.6, 0.2, 0.2])
        split = zip(labels[:, 0], roles, strict=True)
        labels_path = inputs.get_cached(f"{name}-labels.tsv", write_rows, labels)
        split_path = inputs.get_cached(f"{name}-split.tsv", write_rows, split)
        return [get_text_edges(inputs, name), labels_path, split_path, 50]

    args = "gcn", get_args("generated-5000"), get_args(name)
    return runner.compare(time_ours, *args, peers={"PyTorch Geometric": time_peer}, atol=0.02)


GCN_VARIANTS = {
    "default": {},
    "`--inductive`": {"inductive": True},
    "`--chebyshev-order 2`": {"chebyshev_order": 2},
    **{
        f"`--propagate {name}`": {"propagate": name} for name in ("graphlet1", "graphlet2", "gpmi1")
    },
    **{
        f"`--gcn-input {name}`": {"gcn_input": [name], "features": None}
        for name in ("gdv", "embedding")
    },
}


@benchmark("GCN variants", ["cora", "citeseer", "usa-airports", "chameleon-filtered"], smoke=False)
def measure_gcn_variants(runner, name):
    """Test accuracy as the mean of three seeds, without tuning. cora and citeseer use their words
    and Planetoid's split. The others use the identity as input and one 60/20/20 split."""
    tables = ("labels", "features", "split") if name in ("cora", "citeseer") else ("labels",)
    paths = {table: runner.inputs.get_file(name, table) for table in tables}
    return runner.call(score_gcn_variants, runner.inputs.get_file(name), paths)


def score_gcn_variants(edges_path, paths):
    return {
        name: gs.gcn(edges_path, gcn_runs=3, **paths | options).summary["gcn"]["test_accuracy"]
        for name, options in GCN_VARIANTS.items()
    }


@benchmark(
    "Modules of gene networks",
    ["biogrid-pombe", "biogrid-yeast", "coexpression-yeast", "biogrid-human", "pp-pathways-human"],
    smoke=False,
)
def measure_modules(runner, name):
    """Gene coverage, then functional coverage, of `find_modules` on the largest component, for Gene
    Ontology biological processes, as the mean of three seeds."""
    paths = runner.inputs.get_file(name), runner.inputs.get_file(name, "labels")
    return runner.call(score_modules, *paths, runner.get_seeds(3))


def score_modules(edges_path, labels_path, seeds):
    def compute_coverage(seed, **options):
        options |= {"largest_component": True, "shuffles": 1, "seed": seed}
        modules = gs.find_modules(edges_path, labels_path, **options).summary["modules"]
        return modules["gene_coverage"], modules["functional_coverage"]

    variants = {"default": {}}
    variants |= {name: {"representation": name} for name in ("adjacency", "line", "deepwalk")}
    return {
        name: np.mean([compute_coverage(seed, **options) for seed in seeds], axis=0)
        for name, options in variants.items()
    }
