"""The stage of `prioritize`: fit, cross-validate, test and rank, in batches of queries."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.graph.graph import Graph
from graphsep_spark.io.exports import MAX_SPREADSHEET_ROWS, iter_csv_chunks, iter_graphml
from graphsep_spark.io.nodes.labels import Labels
from graphsep_spark.prediction.seeds import candidates, model, proximity
from graphsep_spark.prediction.seeds.features import FEATURE_NAMES, WALK_FEATURES, NetworkMatrices
from graphsep_spark.runtime.limits import require_memory
from graphsep_spark.runtime.thread_limits import use_single_thread
from graphsep_spark.runtime.workers import Handle
from graphsep_spark.storage.output import Output
from graphsep_spark.summary_records import Approximation, SummaryFields, SummaryRecord

UNION_NAME = "(union)"
MAX_BATCH_SIZE = 32
MAX_TRAINING_QUERIES = 400
MIN_TOP, DEFAULT_ROW_COUNT, EXPLAINED_ROW_COUNT = 100, 1_000_000, 25_000
BYTES_PER_EDGE, BYTES_PER_NODE = 100, 2500  # of one network's NetworkMatrices
RECALL_KEYS = [f"recall_at_{rank}" for rank in model.RECALL_RANKS]


@dataclass(frozen=True)
class PrioritizationSummary(SummaryFields):
    """Cross-validated recalls, as means over the sets of two or more seeds."""

    section = "prioritization"
    sets: int
    top: int
    recall_at_25: float | None
    recall_at_100: float | None
    baselines: dict[str, dict[str, float | None]]
    networks: dict[str, dict[str, float | None]]  # of several: each one's weight and own recalls
    sets_without_signal: int


@dataclass(frozen=True)
class Prioritizer:
    """The matrices of one or more networks, on the workers."""

    embedder: Embedder
    network_names: list[str]
    networks: list[NetworkMatrices]
    shared_networks: Handle
    summary_records: list[SummaryRecord]

    @classmethod
    def from_layers(cls, embedder: Embedder, layers: Mapping[str, Graph]) -> "Prioritizer":
        """Build the matrices of each of `layers`, and last of their union `embedder.graph`."""
        resources = embedder.resources
        layers = {**layers, UNION_NAME: embedder.graph}
        required_bytes = sum(
            BYTES_PER_EDGE * graph.edge_count + BYTES_PER_NODE * graph.node_count
            for graph in layers.values()
        )
        require_memory(
            required_bytes, resources.limits.driver_bytes, "Prioritizing", "filter edges"
        )
        networks, records = [], []
        for graph in layers.values():
            with resources.time_step("seed matrices"):
                network, notes = NetworkMatrices.from_embedder(replace(embedder, graph=graph))
            networks.append(network)
            records += notes
        return cls(
            embedder, [*layers], networks, resources.workers.broadcast_value(networks), records
        )

    def sample_rows(self, queries: model.Queries, weights: np.ndarray) -> model.TrainingRows:
        """Return the training rows of at most MAX_TRAINING_QUERIES of `queries`."""
        seed = self.embedder.seed
        order = np.random.default_rng(seed).permutation(len(queries))
        sample = queries[order[:MAX_TRAINING_QUERIES]]
        parts = self._map_batches(model.sample_training_rows, sample, len(sample), weights, seed)
        return model.TrainingRows.from_parts(parts)

    def write_priorities(self, labels: Labels, top: int | None, output: Output) -> list[Any]:
        """Write each set's candidates, reasons and scores, and return the summary records."""
        graph, set_count, seed = self.embedder.graph, len(labels.classes), self.embedder.seed
        sets = sparse.csr_array(labels.label_matrix.T, dtype=np.float32)
        queries = model.Queries.from_sets(sets, seed)
        scales, weights, recalls = self._cross_validate(queries, np.diff(sets.indptr))
        p_values = proximity.compute_proximity_p_values(
            sets, graph.degrees, self.shared_networks, self.embedder.resources.workers, seed
        )
        p_values[np.diff(sets.indptr) < 2] = np.nan
        top = min(top or max(MIN_TOP, DEFAULT_ROW_COUNT // set_count), graph.node_count)
        explained_count = max(MIN_TOP, EXPLAINED_ROW_COUNT // set_count)
        batches = self._map_batches(
            candidates.rank_candidates, sets, set_count, weights, top, explained_count
        )
        ranked = [set_candidates for batch in batches for set_candidates in batch]
        priorities = candidates.build_priorities_table(ranked, labels.classes, graph.ids)
        output.write_table("priorities", priorities)
        named = output.names.add_columns(priorities)
        texts = named.drop_columns(["rank", "score"]).columns
        output.write_file("priorities.csv", iter_csv_chunks([named], *texts))
        nodes, edges = candidates.build_candidate_graph(priorities, sets, self.networks, graph.ids)
        if len(edges) <= MAX_SPREADSHEET_ROWS:  # a larger graph cannot be drawn
            names = pc.coalesce(output.names.get_names(nodes["node"]), nodes["node"].cast("string"))
            output.write_file(
                "priorities.graphml", iter_graphml(nodes.append_column("name", names), edges)
            )
        reasons = candidates.build_reasons_table(ranked, priorities, graph.ids)
        output.write_table("priority_reasons", reasons)
        columns = {"label": labels.classes, "seeds": np.diff(sets.indptr)}
        columns |= {"description": labels.descriptions} if labels.descriptions else {}
        for name, values in zip(
            ["p_value", *RECALL_KEYS], [p_values, *recalls[:, 0].T], strict=True
        ):
            columns[name] = pa.array(values, from_pandas=True)  # null for a set of one seed
        output.write_table("seed_sets", pa.table(columns))
        records = [*self.summary_records, self._summarize(top, scales, recalls, p_values)]
        if len(queries) > MAX_TRAINING_QUERIES:
            records.append(
                Approximation.SEED_TRAINING_SAMPLE(count=MAX_TRAINING_QUERIES, total=len(queries))
            )
        return records

    def _cross_validate(
        self, queries: model.Queries, set_sizes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the final network scales and weights, and the (sets, methods, ranks) recalls.

        Even folds are scored with weights fitted on the odd folds, and the reverse.
        """
        defaults, network_count = model.read_default_weights(), len(self.network_names)
        method_count = 2 + len(WALK_FEATURES) + (network_count if network_count > 1 else 0)
        hits = np.zeros((len(set_sizes), method_count, len(RECALL_KEYS)))
        hits[set_sizes < 2] = np.nan
        if not len(queries):
            scales = np.ones(network_count)
            return scales, np.outer(scales, defaults), hits
        rows = self.sample_rows(queries, defaults)
        is_odd = rows.fold_indices % 2 == 1
        fold_weights = [model.fit_model(rows[mask], defaults)[1] for mask in (is_odd, ~is_odd)]
        query_hits = self._map_batches(model.count_hits, queries, len(queries), fold_weights)
        np.add.at(hits, queries.set_indices, np.concatenate(query_hits))
        return *model.fit_model(rows, defaults), hits / set_sizes[:, None, None]

    def _summarize(
        self, top: int, scales: np.ndarray, recalls: np.ndarray, p_values: np.ndarray
    ) -> PrioritizationSummary:
        scored = recalls[~np.isnan(recalls[:, 0, 0])]
        means = scored.mean(axis=0) if len(scored) else np.full(recalls.shape[1:], None)
        methods = [dict(zip(RECALL_KEYS, values, strict=True)) for values in means.tolist()]
        baselines = dict(zip([*WALK_FEATURES, "degree"], methods[1:], strict=False))
        shares = scales / max(scales.sum(), 1e-12)
        networks = {
            name: {"weight": share} | network_recalls
            for name, share, network_recalls in zip(
                self.network_names, shares, methods[1 + len(baselines) :], strict=False
            )
        }
        weak_count = int((p_values > proximity.SIGNIFICANCE_LEVEL).sum())
        return PrioritizationSummary(
            len(recalls), top, means[0, 0], means[0, 1], baselines, networks, weak_count
        )

    def _map_batches(self, task: Callable, rows: Any, row_count: int, *shared: Any) -> list[Any]:
        """Return `task(batch, networks, *shared)` for batches of `rows` that fit one task."""
        resources = self.embedder.resources
        array_count = len(FEATURE_NAMES) * len(self.network_names) + 12
        query_bytes = 4 * array_count * self.embedder.graph.node_count
        size = int(np.clip(resources.limits.task_bytes // query_bytes, 1, MAX_BATCH_SIZE))
        batches = [
            rows[start : min(start + size, row_count)] for start in range(0, row_count, size)
        ]
        with resources.time_step("prioritize"), use_single_thread():
            return resources.workers.map(
                task, batches, self.shared_networks, *shared, label="seed sets"
            )
