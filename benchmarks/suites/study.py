"""The command `run`: selection, fusion, evaluation and prediction."""

from benchmarks.peers.embedding import run_deepwalk_study
from benchmarks.registry import benchmark
from benchmarks.runner import OURS, build_row


def summarize_evaluation(summary):
    return {"linear F1": summary["evaluation"]["linear_svm"]["f1"]}


@benchmark("Default run against DeepWalk", ["cora"])
def measure_speed_deepwalk(runner, name):
    """Whole processes on the largest component: `run`, which also selects among 29 matrices and
    predicts, against PecanPy with scikit-learn's linear SVM, RBF SVM and random forest."""
    edges_path = runner.inputs.get_component_edges(name)
    labels_path = runner.inputs.get_file(name, "labels")
    result = runner.run_command("run", edges_path, "--labels", labels_path)
    sides = {OURS: summarize_evaluation(result.pop("summary")) | result}
    peers = {"PecanPy": run_deepwalk_study}
    return build_row(sides | runner.call_peers(peers, edges_path, labels_path))


@benchmark("Default run", ["pubmed", "facebook-pages", "biogrid-yeast"], smoke=False)
def measure_speed(runner, name):
    """The whole command `run --labels`."""
    args = runner.inputs.get_file(name), "--labels", runner.inputs.get_file(name, "labels")
    return runner.compare_command("run", *args, summarize=summarize_evaluation, metric="cpu")
