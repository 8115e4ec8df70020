"""The claims of Xenos, Malod-Dognin and Pržulj (arXiv 2410.01865), under `--preset paper`."""

import graphsep_spark
from benchmarks.registry import benchmark

NETWORKS = (
    "cora", "citeseer", "usa-airports", "chameleon", "squirrel", "biogrid-pombe", "ppi-node2vec",
)  # fmt: skip
BASELINES = ("deepwalk", "line")


def build_claims_row(evaluation, homophily_rows):
    homophily = {row["representation"]: row["weighted_node_homophily"] for row in homophily_rows}
    graphlet_names = [name for name in homophily if name[-1] in "12345678"]
    best_graphlet = max(graphlet_names, key=homophily.get)
    linear_f1 = evaluation["linear_svm"]["f1"]
    baselines = [evaluation["baselines"][name]["f1"] for name in BASELINES]
    return {
        "adjacency homophily": homophily["adjacency"],
        "best graphlet matrix": [best_graphlet, homophily[best_graphlet]],
        "selected": next(row["representation"] for row in homophily_rows if row["selected"]),
        "linear F1": linear_f1,
        "verdict": evaluation["verdict"],
        "DeepWalk, LINE": baselines,
        "gain": f"{linear_f1 / max(baselines) - 1:+.0%}",
    }


def evaluate_claims(edges_path, labels_path):
    result = graphsep_spark.run(
        edges_path, labels_path, preset="paper", selection="homophily", baselines=BASELINES
    )
    return build_claims_row(result.summary["evaluation"], result.table("homophily").to_pylist())


def correlate_simulation(mixing_steps):
    return graphsep_spark.simulate(mixing_steps=mixing_steps).summary["simulation"]["correlations"]


@benchmark("The paper's claims", NETWORKS, smoke=False)
def measure_claims(runner, name):
    """`run --preset paper --selection homophily --baselines deepwalk,line`, at one seed. Homophily
    is weighted node homophily. The baselines are ONMTF of the closed-form matrices, with rows at
    unit length; the gain is over the better one. On its 13 networks, the paper reports a graphlet
    matrix more homophilic than the adjacency on all, a linear verdict on 9 (3 with F1 above 0.8),
    and a gain of at least 8% on the others. Its tables and code were not available."""
    paths = runner.inputs.get_file(name), runner.inputs.get_file(name, "labels")
    return runner.call(evaluate_claims, *paths)


@benchmark("Simulation", ["420 graphs"], smoke=False)
def measure_simulation(runner, name):
    """`simulate`: each homophily measure's Pearson correlation with the linear F1."""
    return runner.call(correlate_simulation, int(name.split()[0]) // 20)
