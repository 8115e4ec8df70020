"""The stages of `graphsep similar`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.analyses.similar import search
from graphsep_spark.analyses.similar.measures import SIMILARITY_MEASURES
from graphsep_spark.analyses.similar.queries import resolve_query_nodes
from graphsep_spark.errors import InputError
from graphsep_spark.pipeline.similar import SimilarArguments
from graphsep_spark.results.result import Result, open_result
from graphsep_spark.results.run_context import open_run
from graphsep_spark.summary_records import Approximation, SummaryFields

DEFAULT_NEIGHBOR_COUNT, MAX_NEIGHBOR_COUNT = 10, 10_000
MAX_SUMMARY_ROWS = 10_000  # in the summary, which the command line prints


@dataclass(frozen=True)
class SimilarSummary(SummaryFields):
    """Parameters of a nearest-neighbor search, and its rows if they are few."""

    section = "similar"
    by: str
    top: int
    nodes: int
    exact: bool
    orbits: int | None  # number of orbits compared with by="role"
    rows: list[dict[str, Any]]  # only for explicitly requested nodes


def similar(args: SimilarArguments) -> Result:
    """Search for the command line, which writes results too long to print into RUN."""
    is_printable = 0 < len(args.nodes) * (args.top or DEFAULT_NEIGHBOR_COUNT) <= MAX_SUMMARY_ROWS
    return find_similar_nodes(args if args.out or is_printable else replace(args, out=args.run))


def find_similar_nodes(args: SimilarArguments) -> Result:
    """Write the table `similar` for `args.nodes`, or all nodes, and return the result."""
    previous_run = open_result(args.run)
    measure = SIMILARITY_MEASURES[args.by]
    if (args.top or DEFAULT_NEIGHBOR_COUNT) > MAX_NEIGHBOR_COUNT:
        raise InputError(f"--top must be at most {MAX_NEIGHBOR_COUNT:,} for similar nodes.")
    if measure.table not in previous_run.tables:
        command = "count" if args.by == "role" else "embed"
        raise InputError(
            f"The run has no table `{measure.table}`. Add it: graphsep {command} EDGES --out RUN."
        )
    with open_run(args) as run:
        resources = run.resources
        resources.session = previous_run.spark
        run.add_dependency(previous_run, measure.table)
        with resources.time_step("similar"):
            table, ids = search.open_search_table(resources, previous_run.store, measure)
            if args.names is not None:
                run.write_names(ids)
            names = run.output.names
            requested_nodes = resolve_query_nodes(args.nodes, ids, names)
            query_nodes = (
                np.unique(requested_nodes) if len(requested_nodes) else np.arange(len(ids))
            )
            neighbors, similarities = search.find_nearest_nodes(
                resources, table, query_nodes, args.top or DEFAULT_NEIGHBOR_COUNT
            )
        output_order = (
            np.searchsorted(query_nodes, requested_nodes)
            if len(requested_nodes)
            else pc.sort_indices(ids).to_numpy()
        )
        neighbor_count = neighbors.shape[1]
        neighbors = neighbors[output_order].ravel()
        similarities = similarities[output_order].ravel()
        columns = {
            "node": ids.take(np.repeat(query_nodes[output_order], neighbor_count)),
            "rank": np.tile(np.arange(1, neighbor_count + 1, dtype=np.int32), len(output_order)),
            "similar": ids.take(neighbors),
            "similarity": similarities.clip(-1, 1),
        }
        rows = pa.table(
            columns | ({} if names.table is None else {"name": names.get_names(columns["similar"])})
        )
        rows = rows.filter(np.isfinite(similarities))  # an index may return fewer than requested
        run.output.write_table("similar", rows)
        summary_rows = (
            rows.to_pylist() if len(requested_nodes) and len(rows) <= MAX_SUMMARY_ROWS else []
        )
        is_exact = search.is_search_exact(table, len(query_nodes))
        orbit_count = table.read_rows(0).shape[1] if args.by == "role" else None
        run.add_records(
            SimilarSummary(
                args.by, neighbor_count, len(query_nodes), is_exact, orbit_count, summary_rows
            )
        )
        run.add_records([] if is_exact else Approximation.INDEXED_SEARCH())
    return run.result
