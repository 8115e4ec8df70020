"""The stages of `graphsep links`."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from graphsep_spark.embedding.attributes import store_attributes
from graphsep_spark.errors import InputError
from graphsep_spark.graph.loading import Network, read_network
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.pipeline.links import LinksArguments
from graphsep_spark.pipeline.links.outputs import LinkWriter
from graphsep_spark.prediction.links import inputs, query_pairs
from graphsep_spark.prediction.links.attribute_vectors import (
    AttributeVectors,
    compute_attribute_dim,
)
from graphsep_spark.prediction.links.candidates import (
    DEFAULT_WIDTH,
    SearchLimits,
    count_attribute_targets,
)
from graphsep_spark.prediction.links.context import LinkContext
from graphsep_spark.prediction.links.edges import Edges, PairSpace
from graphsep_spark.prediction.links.estimates import estimate_link_cost
from graphsep_spark.prediction.links.evaluation import Evaluation, UserSplit, evaluate_model
from graphsep_spark.prediction.links.query_pairs import QueryPairs, classify_queries
from graphsep_spark.prediction.links.splits import HIDDEN_SHARE, Split
from graphsep_spark.prediction.links.tables import SharedIds
from graphsep_spark.prediction.links.training import get_trained_model
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import RunContext, open_run
from graphsep_spark.runtime.limits import MemoryBudget
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from graphsep_spark.summary_records import Approximation, DroppedRows, StoredAs, SummaryFields

MIN_DEFAULT_LINK_COUNT = 1000
MAX_WIDTH = 1000


@dataclass(frozen=True)
class LinkOutputSummary(SummaryFields):
    """The number of written links, and the parameters that `explain` needs to rebuild features."""

    section = "links"
    link_count: Annotated[int, StoredAs("written")]
    temporal: bool
    space: PairSpace
    width: int
    search: dict[str, int]
    seed: int


def links(args: LinksArguments) -> Result:
    """Evaluate and train the link model, write its predictions, and return the result."""
    with open_run(args) as run:
        resources = run.resources
        network = read_network(resources, args.graph, args.select_settings(FileSettings))
        run.set_network(network)
        edge_count = network.graph.edge_count
        link_count = args.top or max(MIN_DEFAULT_LINK_COUNT, round(HIDDEN_SHARE * edge_count))
        per_node = DEFAULT_WIDTH if args.per_node is None else args.per_node
        context, edges, ids = _load_inputs(run, args, network, link_count, per_node)
        queries = _read_pairs(run, args.pairs, args, network, edges, ids)
        test_edges = _read_pairs(run, args.test_edges, args, network, edges, ids)
        user_split = _build_user_split(run, context, edges, test_edges) if test_edges else None

        test = resources.run_stage("link-test", evaluate_model, context, edges, user_split)
        model, training_summary = get_trained_model(resources, context, edges)
        with resources.time_step("rank"):
            shared_ids = SharedIds.from_array(ids, context.create_store())
            writer = LinkWriter(run, context, edges, shared_ids, model)
            if queries:
                row_count = writer.write_query_scores(queries)
            else:
                row_count = writer.write_top_links(link_count, per_node)
        _record_evaluation(run, test.metadata, len(ids))
        limits = context.limits
        output_summary = LinkOutputSummary(
            row_count, edges.is_temporal, edges.space, limits.width, vars(limits), args.seed
        )
        run.add_records(training_summary, output_summary)
    return run.result


def _load_inputs(
    run: RunContext, args: LinksArguments, network: Network, link_count: int, per_node: int
) -> tuple[LinkContext, Edges, pa.Array]:
    """Return the run's context, the edges with any times, and the node ids in index order."""
    resources, graph = run.resources, network.graph
    ids, indices = inputs.collect_ids(graph, args.features, args.select_settings(ReadingSettings))
    space = inputs.build_pair_space(graph, ids)
    width = max(DEFAULT_WIDTH, per_node, min(2 * (args.top or 0) // len(ids), MAX_WIDTH))
    description = f"Predicting links among {len(ids):,} nodes"
    estimate = estimate_link_cost(resources, graph, width, link_count, len(ids))
    estimate.check_limits(resources.engine, resources.limits, description)
    context = LinkContext(
        resources.engine,
        resources.scratch.get_child("links"),
        TaskBudget.from_limits(resources.limits),
        SearchLimits.from_width(width, graph.bipartite),
        args.seed,
        args.model,
        has_isolated_nodes=len(ids) > int(np.count_nonzero(graph.degrees)),
    )
    node_indices = SharedArray.from_values(context.create_store(), "indices", indices)
    edges = context.run_task(inputs.store_edges, graph, node_indices, space, context.create_store())
    if time_column := inputs.resolve_time_column(args.time_column, network):
        settings = args.select_settings(FileSettings)
        memory = MemoryBudget(resources.limits.driver_bytes)
        rows = inputs.read_timed_rows(network, args.graph, time_column, settings, memory)
        edges = inputs.add_times(edges, rows, ids, context.create_store())
    if args.features is not None:
        context = replace(context, attributes=_load_attributes(run, args, context, ids))
    return context, edges, ids


def _load_attributes(
    run: RunContext, args: LinksArguments, context: LinkContext, ids: pa.Array
) -> AttributeVectors:
    settings = args.select_settings(ReadingSettings)
    attributes = store_attributes(run.resources, args.features, ids, settings)
    run.add_records(*attributes.summary_records)
    blocks, dim = attributes.blocks, compute_attribute_dim(len(ids))
    if blocks.column_count > dim:
        run.add_records(Approximation.REDUCED_FEATURES(columns=blocks.column_count, width=dim))
    if (target_count := count_attribute_targets(len(ids))) < len(ids):
        run.add_records(Approximation.ATTRIBUTE_LINK_TARGETS(nodes=target_count))
    return context.run_task(AttributeVectors.from_blocks, blocks, context.create_store(), args.seed)


def _read_pairs(
    run: RunContext,
    source: Any,
    args: LinksArguments,
    network: Network,
    edges: Edges,
    ids: pa.Array,
) -> QueryPairs | None:
    if source is None:
        return None
    columns = inputs.get_input_summary(network).get("columns", [])
    settings = args.select_settings(ReadingSettings)
    return query_pairs.read_pairs(source, edges.space, ids, columns, settings, run.output.names)


def _build_user_split(
    run: RunContext, context: LinkContext, edges: Edges, test_edges: QueryPairs
) -> UserSplit:
    """Hide the distinct `test_edges` that the network lacks, and count the other rows."""
    statuses = context.run_task(classify_queries, test_edges.pairs, test_edges.is_loop, edges)
    counts = np.bincount(statuses, minlength=len(query_pairs.STATUSES)).tolist()
    pairs = np.unique(test_edges.pairs[statuses == query_pairs.SCORED])
    if not len(pairs):
        raise InputError(
            "--test-edges has no pair of known nodes that EDGES lacks. Remove the test edges from"
            " EDGES."
        )
    dropped = {
        "also in the network": counts[query_pairs.EDGE],
        "self_loops": counts[query_pairs.LOOP],
        "repeated_edges": counts[query_pairs.SCORED] - len(pairs),
    }
    run.add_records(DroppedRows(test_edges.dropped + Counter(dropped), "test edges"))
    split = context.run_task(Split.from_hidden_pairs, edges, pairs, context.create_store(), True)
    unknown_count = counts[query_pairs.UNKNOWN_NODE]
    key = f"{inputs.hash_arrays(pairs)}-{unknown_count}"
    return UserSplit(replace(split, excluded_count=unknown_count), key)


def _record_evaluation(run: RunContext, evaluation: Evaluation, node_count: int) -> None:
    summary, lists = evaluation.summary, evaluation.recommendation
    run.add_records(summary, *([lists] if lists else []))
    if summary.cut_searches:
        run.add_records(Approximation.PRUNED_LINK_SEARCH(share=summary.cut_searches / node_count))
    if lists and lists.test_users < lists.users_with_test_items:
        run.add_records(Approximation.TEST_USER_SAMPLE(users=lists.test_users))
