"""The prediction stage: fit the base models and the stacks, cross-validate, and write."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.metrics import count_class_sizes
from graphsep_spark.evaluation.plan import MAX_SCORED_CELLS, CrossValidationPlan
from graphsep_spark.io.tables.batch import cast_to_string
from graphsep_spark.prediction.labels.base_models import fit_base_models
from graphsep_spark.prediction.labels.class_tables import build_class_table, build_confusion_table
from graphsep_spark.prediction.labels.exports import export_predictions, write_scores
from graphsep_spark.prediction.labels.features import (
    BlockFeatures,
    LabelFeatures,
)
from graphsep_spark.prediction.labels.inputs import PredictionInputs, select_workers
from graphsep_spark.prediction.labels.model import LabelModel
from graphsep_spark.prediction.labels.model_storage import StoredModel, build_model_tables
from graphsep_spark.prediction.labels.node_tables import (
    NodeWriter,
    WriteResult,
    select_best_per_label,
)
from graphsep_spark.prediction.labels.queries import NodeQuery, QuerySet
from graphsep_spark.prediction.labels.scoring import FoldPredictions, FoldScorer
from graphsep_spark.prediction.labels.stacking import TrainingSet
from graphsep_spark.prediction.labels.training import MODEL, ModelTrainer
from graphsep_spark.prediction.labels.validation import Validation
from graphsep_spark.prediction.model_choice import TREE_FOLD_COUNT, ModelChoice
from graphsep_spark.prediction.trees import NO_FOLD
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.settings.evaluation import PredictionSettings
from graphsep_spark.storage.output import Output
from graphsep_spark.summary_records import Approximation, SummaryEntries, SummaryRecord

MIN_RANKS, MAX_RANKS = 10, 100
MAX_STACK_ROWS, MAX_STACK_ROWS_WITH_ATTRIBUTES = 5000, 20_000  # trees gain from more rows
MAX_FOLD_STACK_ROWS = 2400  # without attributes; more rows would cost a fold more queries
STACK_CELL_BYTES = 4 * 26
SUMMARY_PREDICTIONS, SUMMARY_ATTRIBUTES = 12, 30
TARGET_NAME = "value"  # the only "class" of a regression


@dataclass(frozen=True)
class LabelPredictor:
    """Predicts the labels in `cv_plan`, or `target_values`, for which they only stratify.

    If `is_holdout`, the final model sees only the first fold's training labels, and that fold's
    test nodes are predicted as if they were unlabeled.
    """

    resources: Resources
    inputs: PredictionInputs
    cv_plan: CrossValidationPlan
    settings: PredictionSettings
    seed: int
    target_values: np.ndarray | None = None
    is_holdout: bool = False

    def predict(self, output: Output) -> list[SummaryRecord]:
        """Cross-validate the model and its baselines, fit it to all labels, and write it all."""
        folds, positive_class = self.cv_plan.folds, self._positive_class
        query_set = self._build_query_set(with_folds=True)
        training_sets = [*(fold.train for fold in folds), self._train_nodes]
        max_rows = MAX_STACK_ROWS_WITH_ATTRIBUTES if self.inputs.aggregates else MAX_STACK_ROWS
        fold_rows = max_rows if self.inputs.aggregates else MAX_FOLD_STACK_ROWS
        row_limits = [fold_rows] * len(folds) + [max_rows]
        max_cells = self.resources.limits.sample_bytes // (STACK_CELL_BYTES * len(training_sets))
        training_queries = [
            query_set.add_training_queries(nodes, index, row_limits[index], max_cells, self.seed)
            for index, nodes in enumerate(training_sets)
        ]
        test_queries = [query_set.add_test_query(fold) for fold in folds]
        output_queries = query_set.add_output_queries(self._train_nodes, self._is_scored)
        features, records = self._fit_base_models(query_set)
        with self.resources.time_step("predict"):
            *fold_fits, (models, choice) = self._fit_stacks(features, training_queries)
            cell_offsets = np.cumsum([0, *(len(f.test) * query_set.class_count for f in folds)])
            scorers = [
                FoldScorer(index, test, fold_fits[index][0], cell_offsets[index] < MAX_SCORED_CELLS)
                for index, test in enumerate(test_queries)
            ]
            writer = self._build_writer(features, output_queries, scorers, models[MODEL], output)
            results, blocks, output_records = self._write_outputs(writer, output)
            validation = Validation(
                query_set.task, query_set.targets, folds, results, positive_class
            )
            if query_set.task != "regression":
                output.write_table("classes", build_class_table(writer, validation, blocks))
                output.write_table("confusion", build_confusion_table(writer.classes, validation))
            entries = validation.summarize() | {"model_choice": choice}
            entries["folds_with_trees"] = sum(fit[1].model == "trees" for fit in fold_fits)
            return [*records, SummaryEntries("prediction", entries), *output_records]

    def apply(self, stored_model: StoredModel, output: Output) -> list[SummaryRecord] | None:
        """Write what a stored model predicts from the current graph, labels and attributes.

        Returns None, and writes nothing, if the current classes or features require a refit.
        """
        query_set = self._build_query_set(with_folds=False)
        output_queries = query_set.add_output_queries(self._train_nodes, self._is_scored)
        features, records = self._fit_base_models(query_set)
        loaded = stored_model.load_model(features, self._classes, output_queries[-1].query_index)
        if loaded is None:
            return None
        with self.resources.time_step("predict"):
            writer = self._build_writer(loaded[1], output_queries, [], loaded[0], output)
            return [*records, *self._write_outputs(writer, output)[2]]

    @cached_property
    def _workers(self) -> Workers:
        return select_workers(self.resources, self.inputs.space.node_count)

    @property
    def _classes(self) -> list[str]:
        return self.cv_plan.labels.classes if self.target_values is None else [TARGET_NAME]

    @cached_property
    def _train_nodes(self) -> np.ndarray:
        return self.cv_plan.folds[0].train if self.is_holdout else self.cv_plan.labeled_nodes

    @cached_property
    def _train_ids(self) -> pa.Array:
        space = self.inputs.space
        blocks = space.group_by_block(self._train_nodes)
        return pa.concat_arrays([space.read_ids(span).take(rows) for span, rows in blocks])

    @cached_property
    def _is_scored(self) -> np.ndarray:
        """Whether each node is scored. In a bipartite graph, only a side that has labels is."""
        graph, space = self.inputs.graph, self.inputs.space
        if graph is None or graph.bipartite:
            ids = cast_to_string(space.read_ids(slice(None)))
            is_left, is_right = (
                pc.starts_with(ids, s).to_numpy(False) for s in ("left:", "right:")
            )
            if (is_left | is_right).all():
                return np.isin(is_right, np.unique(is_right[self.cv_plan.labeled_nodes]))
        return np.ones(space.node_count, bool)

    @cached_property
    def _tree_folds(self) -> np.ndarray:
        """The booster of each training node. It depends on the id, so it survives an update."""
        folds = np.full(self.inputs.space.node_count, NO_FOLD, np.int8)
        ids = cast_to_string(self._train_ids).cast(pa.binary())
        for start in range(0, len(ids), step := 1 << 16):
            hashes = np.fromiter(map(zlib.crc32, ids[start : start + step].to_pylist()), np.int64)
            folds[self._train_nodes[start : start + step]] = hashes % 251 % TREE_FOLD_COUNT
        return folds

    @cached_property
    def _positive_class(self) -> int | None:
        """The class that a binary task ranks by: `--positive-label`, or else the rarer one."""
        labels, requested = self.cv_plan.labels, self.settings.positive_label
        if len(self._classes) != 2 or labels.is_multilabel:
            if requested is not None:
                raise InputError("--positive-label requires labels with two exclusive classes.")
            return None
        if requested is None:
            sizes = count_class_sizes(labels.label_matrix[self._train_nodes])
            return int(sizes[1] <= sizes[0])
        matches = [k for k, name in enumerate(labels.classes) if name == str(requested)] or [
            k for k, name in enumerate(labels.classes) if name.lower() == str(requested).lower()
        ]
        if not matches:
            raise InputError(
                f"--positive-label is {requested!r}, but the classes are {labels.classes}."
            )
        return matches[0]

    def _build_query_set(self, with_folds: bool) -> QuerySet:
        label_matrix, folds = self.cv_plan.labels.label_matrix, self.cv_plan.folds * with_folds
        return QuerySet.from_labels(label_matrix, folds, self.seed, self.target_values)

    def _fit_base_models(self, query_set: QuerySet) -> tuple[LabelFeatures, list[SummaryRecord]]:
        max_nodes = self.settings.train_nodes
        return fit_base_models(self.resources, self.inputs, query_set, max_nodes, self.seed)

    def _fit_stacks(
        self, features: LabelFeatures, training_queries: list[list[NodeQuery]]
    ) -> list[tuple[dict[str, LabelModel], ModelChoice]]:
        """Return the models of each training set. The last is the final one, without baselines."""
        query_set, shared_features = features.query_set, self._workers.broadcast_value(features)
        node_queries = [query for queries in training_queries for query in queries]
        nodes = np.unique(np.concatenate([query.nodes for query in node_queries]))
        spans = [span for span, _ in features.space.group_by_block(nodes)]
        blocks = self._workers.map(_read_training_rows, spans, shared_features, node_queries)
        tree_columns = np.concatenate([columns for columns, _ in blocks])
        offsets, tree_folds = np.cumsum([0, *map(len, training_queries)]), self._tree_folds

        def fit_models(index: int) -> tuple[dict[str, LabelModel], ModelChoice]:
            queries, indices = training_queries[index], range(*offsets[index : index + 2])
            values = [batch for k in indices for _, by_query in blocks for batch in by_query[k]]
            rows = np.concatenate([query.nodes for query in queries])
            classes = query_set.queries[queries[0].query_index].classes
            training = TrainingSet(
                query_set.task,
                features.stack_inputs,
                np.concatenate(values, axis=1),
                query_set.targets[rows][:, classes].toarray(),
                np.repeat(np.arange(len(queries)), [len(query.nodes) for query in queries]),
                tree_columns[np.searchsorted(nodes, rows)],
                tree_folds[rows],
            )
            trainer = ModelTrainer(training, features.tree_inputs, self.seed)
            return trainer.fit_models(self.settings.model, index < len(training_queries) - 1)

        threads = Workers(self.resources.thread_count)
        return threads.map(fit_models, range(len(training_queries)), label="Fitting models")

    def _build_writer(
        self,
        features: LabelFeatures,
        node_queries: list[NodeQuery],
        scorers: Sequence[FoldScorer],
        model: LabelModel,
        output: Output,
    ) -> NodeWriter:
        labels, classes = self.cv_plan.labels, self._classes
        descriptions = labels.descriptions or classes
        names = [name or label for name, label in zip(descriptions, classes, strict=True)]
        is_unlabeled = np.zeros(features.space.node_count, bool)
        is_unlabeled[self.cv_plan.unlabeled_nodes] = True
        if self.is_holdout:
            is_unlabeled[self.cv_plan.folds[0].test] = True
        typical_count = np.quantile(np.diff(labels.label_matrix.indptr)[self._train_nodes], 0.95)
        rank_count = self.settings.ranks or int(np.clip(typical_count, MIN_RANKS, MAX_RANKS))
        for name in ["predictions", "reasons"] + ["ranked"] * (model.task != "regression"):
            output.register_table(name)
        return NodeWriter(
            features,
            node_queries,
            scorers,
            model,
            pa.array(classes, pa.string()),
            pa.array(names, pa.string()),
            self._positive_class,
            is_unlabeled & self._is_scored,
            self._tree_folds,
            self._train_nodes,
            self._train_ids,
            0 if model.task == "regression" else min(rank_count, len(classes)),
            output.names,
            output.store,
        )

    def _write_outputs(
        self, writer: NodeWriter, output: Output
    ) -> tuple[list[FoldPredictions], list[WriteResult], list[SummaryRecord]]:
        """Process every block, then write the model and the files that need all blocks."""
        features, model, workers = writer.features, writer.model, self._workers
        processed = workers.map(
            _process_block,
            features.space.spans,
            workers.broadcast_value(writer),
            label="Predicting",
        )
        blocks = [block for _, block in processed if block]
        stored = model, features, self._classes, self.inputs.encoder
        for name, table in build_model_tables(*stored, writer.node_queries[-1].query_index).items():
            output.write_table(name, table)
        scored_count = int(self._is_scored.sum())
        csv_rank_count = export_predictions(output, writer.rank_count, scored_count)
        top_rows = [block.top_rows for block in blocks if block.top_rows is not None]
        best_rows = (
            select_best_per_label(pa.concat_tables(top_rows)).to_pylist() if top_rows else []
        )
        entries: dict[str, Any] = {
            "task": "regression" if model.task == "regression" else "classification",
            "model": "trees" if model.correction else "linear",
            "multilabel": model.task == "multilabel",
            "classes": len(self._classes) * (model.task != "regression"),
            "labelled_nodes": len(self._train_nodes),
            "unlabelled_nodes": int(writer.is_unlabeled.sum()),
            "unscored_nodes": features.space.node_count - scored_count,
            "predictions": sum(block.prediction_count for block in blocks),
            "ranks": writer.rank_count,
            "ranks_in_csv": csv_rank_count,
            "top": best_rows[:SUMMARY_PREDICTIONS],
        }
        if features.aggregates:
            magnitudes = np.sum([block.magnitudes for block in blocks], axis=0) / scored_count
            entries["attributes"] = _rank_attributes(features.attribute_names, magnitudes)
        if writer.positive_class is not None:
            write_scores(output, (block.scores for block in blocks))
            entries["positive_label"] = self._classes[writer.positive_class]
        records: list[SummaryRecord] = [SummaryEntries("prediction", entries)]
        if output.directory_url and csv_rank_count < writer.rank_count:
            records.append(
                Approximation.TRUNCATED_RANKS(kept=csv_rank_count, ranks=writer.rank_count)
            )
        return [result for results, _ in processed for result in results], blocks, records


def _rank_attributes(names: list[str], magnitudes: np.ndarray) -> list[dict[str, Any]]:
    """Return the attributes with the largest mean absolute own and neighbors' contributions."""
    return [
        {"name": names[index], "own": magnitudes[index, 0], "neighbors": magnitudes[index, 1]}
        for index in np.argsort(-magnitudes.sum(axis=1), kind="stable")[:SUMMARY_ATTRIBUTES]
    ]


def _read_training_rows(
    span: slice, features: LabelFeatures, node_queries: list[NodeQuery]
) -> tuple[np.ndarray, list[list[np.ndarray]]]:
    """Return a block's tree columns of all queried nodes, and each query's batches of values."""
    block = BlockFeatures(features, span, node_queries)
    values = [[batch.values for batch in block.iter_batches(query)] for query in node_queries]
    return block.tree_columns, values


def _process_block(
    span: slice, writer: NodeWriter
) -> tuple[list[FoldPredictions], WriteResult | None]:
    return writer.process_block(span)
