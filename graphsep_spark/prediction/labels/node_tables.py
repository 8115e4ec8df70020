"""The tables with rows for each node: `predictions`, `ranked` and `reasons`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy.special import expit

from graphsep_spark.linalg.top_k import find_top_k_indices
from graphsep_spark.prediction.labels.contributions import (
    build_attributes_column,
    build_voters_column,
    compute_contributions,
    pop_attribute_terms,
)
from graphsep_spark.prediction.labels.decision import IntervalRule
from graphsep_spark.prediction.labels.features import BlockFeatures, FeatureBatch, LabelFeatures
from graphsep_spark.prediction.labels.model import LabelModel
from graphsep_spark.prediction.labels.queries import NodeQuery
from graphsep_spark.prediction.labels.scoring import FoldPredictions, FoldScorer
from graphsep_spark.prediction.labels.training import MODEL
from graphsep_spark.storage.node_names import NodeNames
from graphsep_spark.storage.store import Store

EXPLAINED_LABEL_COUNT = 3
ASSIGNED_RANK_OFFSET = 1e4  # above any log odds, so that an assigned label ranks first


@dataclass(frozen=True)
class BatchOutput:
    """The rows of one batch, with node indices for ids, and its sums for the summary."""

    tables: dict[str, pa.Table]
    magnitudes: np.ndarray  # by attribute: absolute terms of each node's first explained label
    class_sums: tuple[np.ndarray, ...]  # of the vote shares, orbit counts and squared counts
    scores: pa.Table | None  # the positive class's probability


@dataclass(frozen=True)
class WriteResult:
    """What the driver needs of one written block."""

    prediction_count: int
    top_rows: pa.Table | None  # each label's likeliest row of `ranked`
    magnitudes: np.ndarray
    class_sums: list[np.ndarray]
    scores: pa.Table | None


@dataclass(frozen=True)
class NodeWriter:
    """Scores the folds' test nodes, and writes the final model's tables, one block per task."""

    features: LabelFeatures
    node_queries: Sequence[NodeQuery]
    fold_scorers: Sequence[FoldScorer]
    model: LabelModel
    classes: pa.Array
    class_names: pa.Array
    positive_class: int | None
    is_unlabeled: np.ndarray  # by node
    tree_folds: np.ndarray  # by node; non-negative exactly for the training nodes
    labeled_nodes: np.ndarray
    labeled_ids: pa.Array
    rank_count: int
    node_names: NodeNames
    store: Store

    def process_block(self, span: slice) -> tuple[list[FoldPredictions], WriteResult | None]:
        """Compute each query's features once, for both the folds and the output."""
        node_queries = [*self.node_queries, *(scorer.test for scorer in self.fold_scorers)]
        block, targets = (
            BlockFeatures(self.features, span, node_queries),
            self.features.query_set.targets,
        )
        fold_results: list[FoldPredictions] = []
        outputs = []
        for query_index in dict.fromkeys(query.query_index for query in node_queries):
            scorers = [s for s in self.fold_scorers if s.test.query_index == query_index]
            output_queries = [q for q in self.node_queries if q.query_index == query_index]
            subsets = [*(scorer.test for scorer in scorers), *output_queries]
            for batch in block.iter_batches(NodeQuery.from_union(subsets, span)):
                for scorer in scorers:
                    if len((part := batch.select_nodes(scorer.test.nodes)).nodes):
                        fold_results += scorer.score_batch(part, targets[part.nodes].toarray())
                for query in output_queries:
                    if len((part := batch.select_nodes(query.nodes)).nodes):
                        outputs.append(self._build_output(block, part))
        return fold_results, self._write_outputs(span, outputs, fold_results) if outputs else None

    def _write_outputs(
        self, span: slice, outputs: list[BatchOutput], fold_results: list[FoldPredictions]
    ) -> WriteResult:
        ids = self.features.space.read_ids(span)

        def replace_indices(table: pa.Table) -> pa.Table:
            return table.set_column(0, "node", ids.take(table["node"].to_numpy() - span.start))

        tables = {}
        for name in outputs[0].tables:
            table = pa.concat_tables(output.tables[name] for output in outputs)
            tables[name] = table.take(np.argsort(table["node"].to_numpy(), kind="stable"))
            table = replace_indices(tables[name])
            table = table if name == "reasons" else self.node_names.add_columns(table)
            self.store.put_table(name, table, f"{span.start:010}")
        scores = [output.scores for output in outputs if output.scores is not None]
        class_sums = zip(*(output.class_sums for output in outputs), strict=True)
        return WriteResult(
            len(tables["predictions"]),
            replace_indices(self._select_top_rows(tables["ranked"]))
            if "ranked" in tables
            else None,
            np.sum([output.magnitudes for output in outputs], axis=0),
            [np.sum(arrays, axis=0) for arrays in class_sums],
            replace_indices(self._join_scores(scores, fold_results)) if scores else None,
        )

    def _join_scores(self, parts: list[pa.Table], fold_results: list[FoldPredictions]) -> pa.Table:
        """Return a block's `scores`. A labeled node gets that of a fold that tested it, if any."""
        table = pa.concat_tables(parts).sort_by("node")
        nodes, probabilities = table["node"].to_numpy(), table["probability"].to_numpy().copy()
        for result in fold_results:
            if result.name == MODEL and result.predictions is not None:
                mask = ~self.is_unlabeled[result.nodes]
                log_odds = result.predictions[mask, self.positive_class]
                probabilities[np.searchsorted(nodes, result.nodes[mask])] = expit(
                    log_odds, dtype=float
                )
        return table.set_column(1, "probability", pa.array(probabilities))

    def _build_output(self, block: BlockFeatures, batch: FeatureBatch) -> BatchOutput:
        model, nodes, tree_folds = self.model, batch.nodes.astype(int), self.tree_folds[batch.nodes]
        scores = model.compute_scores(batch, tree_folds)
        predictions, is_unlabeled = model.to_log_odds(scores), self.is_unlabeled[nodes]
        is_assigned = model.rule.assign_labels(predictions, batch.values[0])
        is_known = (tree_folds >= 0)[:, None]
        if isinstance(model.rule, IntervalRule):
            values = predictions[is_unlabeled, 0].astype(float)
            bounds = {"lower": values + model.rule.lower, "upper": values + model.rule.upper}
            tables = {
                "predictions": pa.table({"node": nodes[is_unlabeled], "value": values} | bounds)
            }
            explained, class_sums = np.zeros(scores.shape, int), tuple[np.ndarray, ...]()
        else:
            is_known = is_known & (self.features.query_set.targets[nodes].toarray() > 0)
            is_predicted = is_assigned & is_unlabeled[:, None]
            tables = self._build_label_tables(nodes, predictions, is_predicted, is_known)
            priorities = predictions.astype(float) + ASSIGNED_RANK_OFFSET * is_assigned
            if model.task == "multilabel":
                priorities[is_known] = -np.inf
            explained = find_top_k_indices(priorities, EXPLAINED_LABEL_COUNT)
            class_sums = self._sum_by_class(batch, is_known)
        contributions = compute_contributions(
            self.features, batch, model, tree_folds, scores, explained
        )
        rows, classes = np.repeat(np.arange(len(nodes)), explained.shape[1]), explained.ravel()
        columns = self._build_columns(nodes, predictions, rows, classes)
        columns |= {"assigned": is_assigned[rows, classes], "known": is_known[rows, classes]}
        magnitudes = np.zeros((0, 2))
        if names := self.features.attribute_names:
            attribute_terms = pop_attribute_terms(contributions, names)
            columns["attributes"] = build_attributes_column(attribute_terms, names)
            magnitudes = np.abs(attribute_terms[:, 0]).sum(axis=0, dtype=float)
        columns |= {group: terms.ravel() for group, terms in contributions.items()}
        if model.task == "regression":
            columns["probability"] = pa.nulls(len(rows), pa.float64())
        elif block.vote_blocks:
            columns["voters"] = build_voters_column(
                block, batch, explained, contributions, self.labeled_nodes, self.labeled_ids
            )
        score_table = None
        if self.positive_class is not None:
            probabilities = expit(predictions[:, self.positive_class], dtype=float)
            score_table = pa.table(
                {"node": nodes, "probability": probabilities, "has_label": ~is_unlabeled}
            )
        return BatchOutput(
            tables | {"reasons": pa.table(columns)}, magnitudes, class_sums, score_table
        )

    def _build_label_tables(
        self,
        nodes: np.ndarray,
        log_odds: np.ndarray,
        is_predicted: np.ndarray,
        is_known: np.ndarray,
    ) -> dict[str, pa.Table]:
        """Return `predictions`, and `ranked`, in which a node's predicted labels come first."""
        rows, classes = np.nonzero(is_predicted)
        order = np.lexsort((-log_odds[rows, classes], rows))
        predictions = pa.table(self._build_columns(nodes, log_odds, rows[order], classes[order]))
        priorities = np.where(is_known, -np.inf, log_odds + ASSIGNED_RANK_OFFSET * is_predicted)
        top_classes = find_top_k_indices(priorities, self.rank_count)
        rows, ranks = np.nonzero(~np.take_along_axis(is_known, top_classes, 1))
        classes = top_classes[rows, ranks]
        flags = {
            "predicted": is_predicted[rows, classes],
            "has_label": ~self.is_unlabeled[nodes[rows]],
        }
        ranked = pa.table(self._build_columns(nodes, log_odds, rows, classes) | flags)
        ranked = ranked.set_column(3, "rank", pa.array(ranks + 1, pa.int32()))
        return {"predictions": predictions.drop_columns("name"), "ranked": ranked}

    def _build_columns(
        self, nodes: np.ndarray, log_odds: np.ndarray, rows: np.ndarray, classes: np.ndarray
    ) -> dict:
        scores = log_odds[rows, classes]
        names = {"label": self.classes.take(classes), "name": self.class_names.take(classes)}
        return {
            "node": nodes[rows],
            **names,
            "score": scores,
            "probability": expit(scores, dtype=float),
        }

    def _sum_by_class(self, batch: FeatureBatch, is_known: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each class's sums of its vote shares and orbit counts, and all squared counts."""
        features, indicators = self.features, is_known.astype(np.float32)
        indices = [i for i, f in enumerate(features.stack_inputs) if f.key.startswith("votes/")]
        shares = batch.values[indices] ** (2 if self.model.task == "multilabel" else 1)
        counts = batch.ridge_columns[:, np.flatnonzero(features.basis.orbits >= 0)]
        squares = (counts[is_known.any(axis=1)] ** 2).sum(axis=0, dtype=float)
        return np.einsum("mnc,nc->cm", shares, indicators), indicators.T @ counts, squares

    def _select_top_rows(self, ranked: pa.Table) -> pa.Table:
        """Return each label's likeliest first-ranked row, of an unlabeled node if there is any."""
        is_candidate = ranked["rank"].to_numpy() == 1
        if self.model.task == "multiclass" and self.is_unlabeled.any():
            is_candidate &= ~ranked["has_label"].to_numpy()
        rows = ranked.select(["node", "label", "name", "probability"]).filter(is_candidate)
        return select_best_per_label(rows)


def select_best_per_label(rows: pa.Table) -> pa.Table:
    """Return the likeliest row of each label, likeliest first."""
    rows = rows.sort_by([("probability", "descending")])
    codes = rows["label"].combine_chunks().dictionary_encode().indices.to_numpy()
    return rows.take(np.unique(codes, return_index=True)[1])


def build_empty_predictions(id_type: pa.DataType) -> pa.Table:
    columns = {"label": pa.string(), "score": pa.float32(), "probability": pa.float64()}
    return pa.schema({"node": id_type} | columns).empty_table()
