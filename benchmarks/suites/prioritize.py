"""The command `prioritize`."""

import numpy as np
import pandas as pd

from benchmarks.registry import benchmark

MIN_SET_SIZES = {"menche-diseases": 20}
SINGLE_SET_COUNT = 60
RECALL_KEYS = {"25": "recall_at_25", "100": "recall_at_100"}


def format_recalls(scores):
    return " / ".join(f"{scores[key]:.3f}" for key in RECALL_KEYS.values())


def score_sets(edges, labels, min_size):
    import graphsep_spark as gs

    summary = gs.prioritize(edges, labels, min_term_size=min_size, top=1).summary["prioritization"]
    methods = {"prioritize": summary} | summary["baselines"]
    return {"sets": summary["sets"]} | {name: format_recalls(row) for name, row in methods.items()}


def score_single_sets(edges, labels):
    import graphsep_spark as gs

    rows = pd.read_csv(labels, sep="\t", names=["node", "label"])
    names = np.random.default_rng(0).choice(rows.label.unique(), SINGLE_SET_COUNT, replace=False)
    samples = [rows[rows.label == name] for name in names]
    summaries = [
        gs.prioritize(edges, sample, top=1).summary["prioritization"] for sample in samples
    ]
    together = gs.prioritize(edges, pd.concat(samples), top=1).summary["prioritization"]
    alone = pd.DataFrame(summaries)[[*RECALL_KEYS.values()]].mean()
    return {"together": format_recalls(together), "one at a time": format_recalls(alone)}


def score_networks(table, labels):
    import graphsep_spark as gs

    options = {"min_term_size": 5, "top": 1, "weighted": False}
    summary = gs.prioritize(table, labels, network_column="1", **options).summary["prioritization"]
    union = gs.prioritize(table, labels, columns=["2", "3"], **options).summary["prioritization"]
    networks = [scores for name, scores in summary["networks"].items() if name != "(union)"]
    best = max(networks, key=lambda scores: scores["recall_at_25"])
    methods = {"weighted": summary, "union": union, "best network": best}
    return {name: format_recalls(scores) for name, scores in methods.items()}


@benchmark("Seed sets", ["yeast-processes", "menche-diseases"])
def measure_quality(runner, name):
    """Recall at 25 / at 100 over ten folds of each set of at least 10 genes, or 20 for diseases.
    The default weights were fitted on none of these sets; the features were chosen with both in
    view."""
    paths = runner.inputs.get_file(name), runner.inputs.get_file(name, "labels")
    return runner.call(score_sets, *paths, MIN_SET_SIZES.get(name, 10))


@benchmark("One seed set at a time", ["yeast-processes"], smoke=False)
def measure_single_sets(runner, name):
    """Recall at 25 / at 100 of 60 random sets, in one run and in a run each."""
    paths = runner.inputs.get_file(name), runner.inputs.get_file(name, "labels")
    return runner.call(score_single_sets, *paths)


@benchmark("Seed sets on several networks", ["bionic-yeast"], smoke=False)
def measure_networks(runner, name):
    """Recall at 25 / at 100 of the protein complexes of at least five genes."""
    paths = runner.inputs.get_file(name, "multiplex"), runner.inputs.get_file(name, "labels")
    return runner.call(score_networks, *paths)


@benchmark("Time of prioritize", ["pp-pathways-human"], smoke=False)
def measure_speed(runner, name):
    """Wall seconds of the whole command, for random GO processes of 10 to 300 genes."""
    rows = pd.read_csv(runner.inputs.get_file(name, "labels"), sep="\t", names=["node", "label"])
    sizes = rows.label.value_counts()
    names = np.random.default_rng(0).permutation(sorted(sizes.index[sizes.between(10, 300)]))
    seconds = {}
    for set_count in (1, 1000):
        path = runner.work_directory / f"seeds-{set_count}.tsv"
        rows[rows.label.isin(names[:set_count])].to_csv(path, sep="\t", index=False)
        cost = runner.run_command("prioritize", runner.inputs.get_file(name), "--seeds", path)
        seconds[f"{set_count:,} set(s)"] = cost["wall"]
    return seconds
