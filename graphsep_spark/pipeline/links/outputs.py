"""Scoring with the final link model, and writing the command's tables."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphsep_spark.io.exports import iter_csv_chunks
from graphsep_spark.prediction.links import query_pairs, tables
from graphsep_spark.prediction.links.context import LinkContext
from graphsep_spark.prediction.links.edges import Edges, unpack_pairs
from graphsep_spark.prediction.links.graphlet_copies import DRAWN_LINK_COUNT, build_paths_table
from graphsep_spark.prediction.links.model import MAX_SCORE, LinkModel
from graphsep_spark.prediction.links.query_pairs import QueryPairs, classify_queries
from graphsep_spark.prediction.links.ranking import Ranker, find_candidates, score_pairs
from graphsep_spark.results.run_context import RunContext
from graphsep_spark.summary_records import Approximation, DroppedRows


@dataclass(frozen=True)
class LinkWriter:
    """Writes `links`, and the tables that `explain` and the report read."""

    run: RunContext
    context: LinkContext
    edges: Edges
    ids: tables.SharedIds
    model: LinkModel

    def write_top_links(self, link_count: int, per_node: int) -> int:
        """Write the best links overall and of each node. Returns the number of rows in `links`."""
        output, context, space = self.run.output, self.context, self.edges.space
        names = ["node_links", *["recommendations"] * bool(space.left_count)] if per_node else []
        stores, callbacks = {name: output.register_table(name) for name in names}, []
        if per_node:
            arguments = (
                self.ids,
                space,
                context.create_store(),
                output.store,
                per_node,
                output.names,
            )
            callbacks.append(tables.NodeLinkWriter.from_ids(*arguments))
        ranker = Ranker(context.get_graph(self.edges), self.model, link_count, callbacks)
        ((pairs, scores),) = ranker.rank_candidates(context).top
        for name, store in stores.items():
            parts = (store.get_part(name, part) for part in store.list_parts(name))
            output.write_file(
                f"{name}.csv", iter_csv_chunks(parts, *self._get_texts(self.ids.values))
            )
        self.run.add_records(Approximation.LINK_CANDIDATES(width=context.limits.width))
        src, dst = (self.ids.values.take(end) for end in unpack_pairs(pairs))
        table = tables.build_links_table({"src": src, "dst": dst}, scores)
        return self._write_tables(table, np.arange(len(table)))

    def write_query_scores(self, queries: QueryPairs) -> int:
        """Write the scores of `queries`, best first. Returns their number.

        Existing edges get the maximum score; loops and pairs with an unknown node the minimum.
        """
        context, graph = self.context, self.context.get_graph(self.edges)
        statuses = context.run_task(classify_queries, queries.pairs, queries.is_loop, self.edges)
        is_scored = statuses == query_pairs.SCORED
        pairs = queries.pairs[is_scored]
        candidates = find_candidates(context, graph, pairs)
        scores = np.where(statuses == query_pairs.EDGE, MAX_SCORE, -MAX_SCORE)
        scores[is_scored] = score_pairs(context, graph, self.model, pairs, candidates)[0]

        _, edge_count, loop_count, unknown_count = np.bincount(statuses, minlength=4).tolist()
        self.run.add_records(DroppedRows(queries.dropped, "pairs"))
        if unknown_count:
            self.run.add_records(Approximation.UNKNOWN_NODE_PAIRS(pairs=unknown_count))
        if edge_count or loop_count:
            self.run.add_records(Approximation.TRIVIAL_PAIRS(edges=edge_count, loops=loop_count))
        table = tables.build_links_table({"src": queries.ids[0], "dst": queries.ids[1]}, scores)
        table = table.append_column("status", pa.array(query_pairs.STATUSES).take(statuses))
        order = np.argsort(-scores, kind="stable")
        return self._write_tables(table.take(order), np.flatnonzero(is_scored[order]))

    def _get_texts(self, *ids: pa.Array) -> list[pa.Array]:
        """Return `ids` and their names, which decide whether a CSV file needs a byte order mark."""
        return [*ids, *map(self.run.output.names.get_names, ids)]

    def _write_tables(self, links: pa.Table, scored_rows: np.ndarray) -> int:
        output, context, ids = self.run.output, self.context, self.ids
        links = output.names.add_columns(links)
        output.write_table("links", links)
        output.write_file(
            "links.csv", iter_csv_chunks([links], *self._get_texts(*links.columns[:2]))
        )
        drawn_links = links.select(range(4)).take(scored_rows[:DRAWN_LINK_COUNT])
        paths = context.run_task(build_paths_table, context.get_graph(self.edges), ids, drawn_links)
        output.write_table("link_paths", paths)
        output.write_table("link_model", self.model.to_table())
        store = output.register_table("link_graph")
        context.run_task(tables.write_graph_table, store, self.edges, ids, context.attributes)
        return len(links)
