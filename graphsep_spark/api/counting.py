"""Graphlet counts from Python."""

from dataclasses import replace
from typing import Any

from graphsep_spark.api.signatures import accept_arguments
from graphsep_spark.errors import InputError
from graphsep_spark.graph.edge_values import build_edge_matrix
from graphsep_spark.graph.loading import read_network
from graphsep_spark.graphlets.in_memory import build_full_matrices
from graphsep_spark.graphlets.orbits import get_orbit_columns
from graphsep_spark.graphlets.stages import create_planner, get_orbits, plan_sampling
from graphsep_spark.pipeline.adjacency import AdjacencyArguments
from graphsep_spark.pipeline.adjacency.execution import adjacency, validate_adjacency_arguments
from graphsep_spark.pipeline.count import CountArguments
from graphsep_spark.pipeline.count.execution import count
from graphsep_spark.results.run_context import open_run
from graphsep_spark.runtime.spark_catalog import find_source_session
from graphsep_spark.settings.counting import CountingSettings
from graphsep_spark.settings.reading import FileSettings


@accept_arguments(CountArguments)
def count_orbits(args: CountArguments) -> Any:
    """Count each node's occurrences in each orbit of the induced graphlets.

    Returns
    -------
    DataFrame
        `node` and `o0` to `o14`, or to `o72` for `graphlet_size=5`. Spark's for Spark input;
        otherwise pandas', in order of id. Without `out` there is no summary to record an
        approximation, so counts are exact unless `sample_rate` is set.

    Examples
    --------
    >>> count_orbits([(1, 2), (2, 3)])[["node", "o1", "o2"]].values.tolist()
    [[1, 1, 0], [2, 0, 1], [3, 1, 0]]
    >>> count_orbits([(1, 2), (2, 3), (3, 4), (4, 5)], graphlet_size=5)["o15"].tolist()
    [1, 0, 0, 0, 1]
    """
    if args.out is None:
        if args.export or args.random_graphs:
            raise InputError("`export` and `random_graphs` write to a run folder. Give `out`.")
        args = replace(args, exact=not args.sample_rate)
    has_edge_values = args.directed or args.weighted
    if args.out is not None or has_edge_values or find_source_session(args.graph) is not None:
        return count(args).by_node("orbits")
    import pandas as pd

    with open_run(args) as run:
        graph = read_network(run.resources, args.graph, args.select_settings(FileSettings)).graph
        sampling = plan_sampling(run.resources, graph, args, args.seed)
        orbits = get_orbits(run.resources, graph, sampling, args.graphlet_size)
        counts = orbits.to_numpy(graph.id_ranks, args.thread_count)
        frame = pd.DataFrame(counts, columns=get_orbit_columns(orbits.graphlet_size), copy=False)
        frame.insert(0, "node", graph.ids.take(graph.id_order).to_numpy(zero_copy_only=False))
    return frame


@accept_arguments(AdjacencyArguments)
def graphlet_adjacency(args: AdjacencyArguments) -> Any:
    """Count the instances of each graphlet that contain both nodes of each pair.

    Returns
    -------
    dict or DataFrame
        From each graphlet to an exact, symmetric CSR array. The dict's `nodes` attribute names the
        rows, which are in order of id. Matrices over `memory` are rejected. With Spark input or
        `out`, the table of `graphlet`, `src`, `dst` and `count` instead.

    Examples
    --------
    >>> graphlet_adjacency([(1, 2), (2, 3)], [1])[1].toarray().tolist()
    [[0, 1, 1], [1, 0, 1], [1, 1, 0]]
    """
    if args.out is not None or find_source_session(args.graph) is not None:
        return adjacency(args)["adjacency"]
    validate_adjacency_arguments(args)
    if args.sample_rate or args.top_k:
        raise InputError("In-memory matrices are exact. `sample_rate` and `top_k` need `out`.")
    with open_run(args) as run:
        graph = read_network(run.resources, args.graph, args.select_settings(FileSettings)).graph
        planner = create_planner(
            run.resources, graph, replace(args.select_settings(CountingSettings), exact=True)
        )
        planner.plan_adjacencies(
            args.graphlets, stored_fraction=2
        )  # memory for the blocks and the full matrices
        matrices = build_full_matrices(graph, args.graphlets, args.thread_count)
        if graph.directed or graph.weighted:
            matrices[0] = build_edge_matrix(graph)
        return matrices
