"""The Python function of each command. Its keywords come from the command's declaration."""

from typing import Any

from graphsep_spark.api.signatures import accept_arguments
from graphsep_spark.pipeline.compare import CompareArguments
from graphsep_spark.pipeline.embed import EmbedArguments
from graphsep_spark.pipeline.evaluate import EvaluateArguments
from graphsep_spark.pipeline.explain import ExplainArguments
from graphsep_spark.pipeline.features import FeaturesArguments
from graphsep_spark.pipeline.gcn import GcnArguments
from graphsep_spark.pipeline.modules import ModulesArguments
from graphsep_spark.pipeline.multiplex import MultiplexArguments
from graphsep_spark.pipeline.plan import PlanArguments
from graphsep_spark.pipeline.predict import PredictArguments
from graphsep_spark.pipeline.prioritize import PrioritizeArguments
from graphsep_spark.pipeline.run import RunArguments
from graphsep_spark.pipeline.similar import SimilarArguments
from graphsep_spark.pipeline.simulate import SimulateArguments
from graphsep_spark.pipeline.support.arguments import execute_command
from graphsep_spark.pipeline.temporal import TemporalArguments
from graphsep_spark.pipeline.topology import TopologyArguments
from graphsep_spark.pipeline.update import UpdateArguments
from graphsep_spark.results.result import Result


@accept_arguments(EmbedArguments)
def embed(args: EmbedArguments) -> Any:
    """Compute an unsupervised embedding vector for every node.

    Returns
    -------
    DataFrame
        `node` and `vector`. Spark's for Spark input; otherwise pandas', in order of id.

    Examples
    --------
    >>> vectors = embed([(1, 2), (2, 3), (1, 3), (8, 9)], representation="line", dim=2)
    >>> vectors["node"].tolist(), len(vectors["vector"][0])
    ([1, 2, 3, 8, 9], 2)
    """
    return execute_command(args).by_node("embedding")


@accept_arguments(RunArguments)
def run(args: RunArguments) -> Result:
    """Count and embed. With labels, also select views, cross-validate and give the verdict.

    Returns
    -------
    Result
        The tables `orbits` and `embedding`; with labels also those of `predict`, `homophily` and
        `folds`, and `summary["evaluation"]`.

    Examples
    --------
    >>> import networkx as nx
    >>> caves = nx.connected_caveman_graph(3, 20)
    >>> result = run(caves, {node: node // 20 for node in caves}, representation="line", dim=4)
    >>> result.summary["evaluation"]["verdict"]
    'fully-linear'
    """
    return execute_command(args)


@accept_arguments(EvaluateArguments)
def evaluate(args: EvaluateArguments) -> Result:
    """Cross-validate a linear SVM, an RBF SVM and a random forest, and give the verdict.

    `embedding` may also be a Result, a DataFrame or an array. If it was selected with labels,
    only nodes whose labels the selection did not use are tested.

    Returns
    -------
    Result
        `summary["evaluation"]`, and the tables `folds` and `predictions`.

    Examples
    --------
    >>> import numpy as np
    >>> points = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    >>> evaluate(points, points.prod(axis=1) > 0).summary["evaluation"]["verdict"]
    'non-linear'
    """
    return execute_command(args)


@accept_arguments(ModulesArguments)
def find_modules(args: ModulesArguments) -> Result:
    """Cluster an unsupervised embedding, and find the terms that are enriched in the clusters.

    `graph` may also be a Result or a run folder.

    Returns
    -------
    Result
        The tables `modules`, `module_summary`, `enrichment` and `candidates`.

    Examples
    --------
    >>> import networkx as nx
    >>> caves = nx.connected_caveman_graph(3, 20)
    >>> terms = {node: f"term{node // 20}" for node in caves}
    >>> result = find_modules(caves, terms, modules=3, dim=3)
    >>> sorted(result["enrichment"]["term"])
    ['term0', 'term1', 'term2']
    """
    return execute_command(args)


@accept_arguments(PlanArguments)
def plan(args: PlanArguments) -> Result:
    """Estimate each stage's steps of work and bytes of memory and disk. No matrix is built.

    Returns
    -------
    Result
        `summary["plan"]`, with a row for each stage.

    Examples
    --------
    >>> [row["stage"] for row in plan([(1, 2), (2, 3)], representation="line").summary["plan"]][:4]
    ['read', 'orbits', 'matrix gpmi0', 'ONMTF gpmi0']
    """
    return execute_command(args)


@accept_arguments(CompareArguments)
def compare(args: CompareArguments) -> Result:
    """Report the differences between runs, and the distances between their networks.

    Each is a run folder, a Result or a network. With `more`, the first is compared with the last.

    Returns
    -------
    Result
        `summary["comparison"]`, and the tables `degrees`, `movement`, `distances` and
        `correlations`.

    Examples
    --------
    >>> path = [(1, 2), (2, 3), (3, 4)]
    >>> compare(run(path), run([*path, (4, 5)])).summary["comparison"]["nodes"]
    {'added': 1, 'removed': 0, 'degree_changed': 1}
    """
    return execute_command(args)


@accept_arguments(SimulateArguments)
def simulate(args: SimulateArguments) -> Result:
    """Embed random partition graphs, from homophilic to heterophilic, and relate that to F1.

    Returns
    -------
    Result
        The table `simulation`, and `summary["simulation"]["correlations"]`.

    Examples
    --------
    >>> len(simulate(mixing_steps=2, representation="line", dim=4, folds=2)["simulation"])
    40
    """
    return execute_command(args)


@accept_arguments(PredictArguments)
def predict(args: PredictArguments) -> Result:
    """Predict the classes or the numeric target of unlabeled nodes, and cross-validate.

    Returns
    -------
    Result
        `summary["prediction"]`, and the tables `predictions`, `ranked`, `reasons` and `classes`.
        Two classes also give `scores`.

    Examples
    --------
    >>> cliques = [(u, v) for u in range(16) for v in range(u) if u // 8 == v // 8]
    >>> labels = {node: "ab"[node // 8] for node in range(1, 16)}
    >>> predict([*cliques, (7, 8)], labels)["predictions"][["node", "label"]].values.tolist()
    [[0, 'a']]
    """
    return execute_command(args)


@accept_arguments(PrioritizeArguments)
def prioritize(args: PrioritizeArguments) -> Result:
    """Rank the other nodes for each set of `seeds`, and cross-validate the ranking.

    Returns
    -------
    Result
        `summary["prioritization"]`, and the tables `priorities` (`label`, `node`, `rank`,
        `score`), `priority_reasons` and `seed_sets`.

    Examples
    --------
    >>> import networkx as nx
    >>> cliques = nx.ring_of_cliques(12, 6)
    >>> prioritize(cliques, [0, 1, 2, 3, 4], top=1)["priorities"]["node"].tolist()
    [5]
    """
    return execute_command(args)


@accept_arguments(FeaturesArguments)
def features(args: FeaturesArguments) -> Result:
    """Compute each node's label-free features, for a model of your own.

    Returns
    -------
    Result
        The table `features`: `node`, and one named column for each feature.

    Examples
    --------
    >>> ages = {"node": [1, 2, 3], "age": [20.0, 30.0, 50.0]}
    >>> table = features([(1, 2), (2, 3)], features=ages)["features"].sort_values("node")
    >>> table["neighbor_mean_of_age"].round().tolist()
    [30.0, 35.0, 30.0]
    """
    return execute_command(args)


@accept_arguments(ExplainArguments)
def explain(args: ExplainArguments) -> Result:
    """Explain a run's prediction for `node` or, with `other`, for the link between the two.

    Returns
    -------
    Result
        `summary["explanation"]`. A label's `groups` add up to its log odds. For a link,
        `summary["pair"]`, with the graphlets that it would complete.

    Examples
    --------
    >>> cliques = [(u, v) for u in range(16) for v in range(u) if u // 8 == v // 8]
    >>> result = predict([*cliques, (7, 8)], {node: "ab"[node // 8] for node in range(1, 16)})
    >>> top = explain(result, 0).summary["explanation"]["labels"][0]
    >>> top["label"], abs(sum(top["groups"].values()) - top["score"]) < 0.001
    ('a', True)
    """
    return execute_command(args)


@accept_arguments(UpdateArguments)
def update(args: UpdateArguments) -> Result:
    """Project a changed network into the space of a previous run: a Result or a run folder.

    Models fitted on that run's vectors stay valid. The network and the labels are read with the
    run's settings, unless these keywords override them.

    Returns
    -------
    Result
        The table `embedding`, `predictions` if the run has them, and `summary["update"]`. It can be
        updated again.

    Examples
    --------
    >>> ring = [(node, (node + 1) % 9) for node in range(9)]
    >>> updated = update(run(ring, dim=2), [*ring, (8, 9)])
    >>> len(updated["embedding"]), updated.summary["update"]["drift"]
    (10, 0.1)
    """
    return execute_command(args)


@accept_arguments(SimilarArguments)
def similar(args: SimilarArguments) -> Any:
    """List the nearest neighbors of `nodes`, or of every node, in a Result or a run folder.

    Returns
    -------
    DataFrame
        `node`, `rank` from 1, `similar` and `similarity`; with `names`, also its `name`.

    Examples
    --------
    >>> path = run([(1, 2), (2, 3), (3, 4), (4, 5)])
    >>> similar(path, 1, by="role", top=1)["similar"].tolist()
    [5]
    """
    from graphsep_spark.pipeline.similar.execution import find_similar_nodes

    return find_similar_nodes(args)["similar"]


@accept_arguments(TopologyArguments)
def topology(args: TopologyArguments) -> Result:
    """Find the Betti numbers of the network's clique complex.

    Returns
    -------
    Result
        `summary["betti"]` and the table `betti`. Weights add `persistence`. `flow` adds `flow` and
        `potential`. `hodge` adds `simplices`, `boundaries` and `hodge_laplacians`.

    Examples
    --------
    >>> topology([(1, 2), (2, 3), (3, 4), (4, 1)]).summary["betti"]
    [1, 1, 0]
    """
    return execute_command(args)


@accept_arguments(MultiplexArguments)
def multiplex(args: MultiplexArguments) -> Result:
    """Compute the supra-Laplacian spectrum of a multilayer network, and diffusion on it.

    Returns
    -------
    Result
        The tables `coupling_sweep`, `layers`, `diffusion`, `supra_embedding` and
        `multiplex_embedding`.

    Examples
    --------
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"layer": ["a", "b"], "src": [1, 1], "dst": [2, 2]})
    >>> round(multiplex(rows, dx=0.25).summary["multiplex"]["lambda_2"], 6)
    0.5
    """
    return execute_command(args)


@accept_arguments(TemporalArguments)
def temporal(args: TemporalArguments) -> Result:
    """Compute which nodes can reach each other along time-respecting paths.

    Returns
    -------
    Result
        The table `reach`. `sources` adds `arrivals`; `time_window` adds `window_orbits` and
        `window_graphlets`.

    Examples
    --------
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"time": [1, 2], "src": ["a", "b"], "dst": ["b", "c"]})
    >>> temporal(rows)["reach"].sort_values("node")["reaches"].tolist()
    [2, 2, 1]
    """
    return execute_command(args)


@accept_arguments(GcnArguments)
def gcn(args: GcnArguments) -> Result:
    """Train a two-layer graph convolutional network, and score it on held-out nodes.

    Returns
    -------
    Result
        The tables `gcn_predictions`, `gcn_history` and `gcn_smoothing`.

    Examples
    --------
    >>> import networkx as nx
    >>> caves = nx.connected_caveman_graph(3, 20)
    >>> gcn(caves, {node: node // 20 for node in caves}).summary["gcn"]["test_accuracy"]
    1.0
    """
    return execute_command(args)
