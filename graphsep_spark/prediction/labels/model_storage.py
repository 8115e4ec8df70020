"""The stored form of the label model: plain tables with a versioned schema.

`weights` has the columns `kind`, `name` and `value`, and names features by `Feature.key`. `trees`
holds the boosted trees, and `attribute_model` the arrays of the attribute encoder and ridges.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes.feature_schema import FeatureSchema
from graphsep_spark.prediction.calibrator import MonotoneCalibrator
from graphsep_spark.prediction.labels.attribute_encoder import AttributeEncoder
from graphsep_spark.prediction.labels.boosting import BoostedCorrection
from graphsep_spark.prediction.labels.decision import (
    ClassRule,
    DecisionRule,
    IntervalRule,
    ThresholdRule,
)
from graphsep_spark.prediction.labels.features import Feature, LabelFeatures
from graphsep_spark.prediction.labels.migration import migrate_version_1
from graphsep_spark.prediction.labels.model import LabelModel
from graphsep_spark.prediction.labels.ridge import RidgeFamily
from graphsep_spark.prediction.labels.stacking import Stack
from graphsep_spark.prediction.trees import TreeEnsemble

SCHEMA_VERSION = 2
MODEL_TABLES = ("weights", "trees", "attribute_model")
ARRAY_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "json": pa.string(),
        "shape": pa.list_(pa.int64()),
        "integers": pa.list_(pa.int64()),
        "floats": pa.list_(pa.float32()),
    }
)


def build_model_tables(
    model: LabelModel,
    features: LabelFeatures,
    classes: Sequence[str],
    encoder: AttributeEncoder | None,
    query_index: int,
) -> dict[str, pa.Table]:
    """Return the model's tables. The attribute ridges are those of the query at `query_index`."""
    keys, stack, tables = [feature.key for feature in features.stack_inputs], model.stack, {}
    entries: dict[str, Any] = {
        "schema": {"version": SCHEMA_VERSION},
        "task": {model.task: 1},
        "weight": dict(zip(keys, stack.weights, strict=True)),
    }
    if stack.mixing is not None and stack.mixing_weights is not None:
        entries["mixing_weight"] = dict(zip(keys, stack.mixing_weights, strict=True))
        mixing = np.vstack([stack.mixing, stack.intercepts]).ravel()
        entries["mixing"] = dict(zip(_list_mixing_names(classes), mixing, strict=True))
    if model.calibrator:
        entries["calibration"] = {str(k): v for k, v in enumerate(model.calibrator.coefficients)}
    match model.rule:
        case ThresholdRule(threshold, prior_exponent):
            entries["threshold"] = {"intercept": threshold, "prior_exponent": prior_exponent}
        case IntervalRule(lower, upper):
            entries["interval"] = {"lower": lower, "upper": upper}
        case ClassRule(np.ndarray() as scales, np.ndarray() as costs):
            entries["scale"] = dict(zip(classes, scales, strict=True))
            entries["cost"] = dict(zip(classes, costs, strict=True))
    if (correction := model.correction) and correction.ensemble:
        names = {
            "tree_input": [keys[index] for index in correction.input_indices],
            "tree_column": [features.tree_inputs[index].key for index in correction.column_indices],
            "tree_class": [] if correction.is_pairwise else classes,
        }
        entries |= {kind: {name: k for k, name in enumerate(names[kind])} for kind in names}
        tables["trees"] = correction.ensemble.table
    rows = [(kind, name, float(v)) for kind in entries for name, v in entries[kind].items()]
    tables["weights"] = pa.table([*map(list, zip(*rows, strict=True))], ["kind", "name", "value"])
    if encoder:
        tables["attribute_model"] = _build_attribute_table(features, classes, encoder, query_index)
    return tables


def _build_attribute_table(
    features: LabelFeatures, classes: Sequence[str], encoder: AttributeEncoder, query_index: int
) -> pa.Table:
    values: dict[str, Any] = {"schema": encoder.schema.to_json(), "classes": list(classes)}
    values |= {f"encoder/{name}": array for name, array in encoder.parameters.items()}
    for family, fit in zip(features.ridge_families, features.ridge_fits[query_index], strict=True):
        if not family.is_structural:
            key = family.models[0].key
            values |= {f"{key}/means": fit.means, f"{key}/weights": fit.weights}
            values[f"{key}/columns"] = _list_column_keys(features, family)
    rows = []
    for name, value in values.items():
        if isinstance(value, np.ndarray):
            column = "integers" if value.dtype.kind == "i" else "floats"
            rows.append({"name": name, "shape": value.shape, column: value.ravel()})
        else:
            rows.append({"name": name, "json": json.dumps(value)})
    return pa.Table.from_pylist(rows, ARRAY_SCHEMA)


def _list_mixing_names(classes: Sequence[str]) -> list[str]:
    """Return [from, to] as JSON for each entry of the mixing; an intercept's source is null."""
    return [json.dumps(pair) for pair in product([*classes, None], classes)]


def _list_column_keys(features: LabelFeatures, family: RidgeFamily) -> list[str]:
    indices = family.columns - len(features.basis.groups)
    return [features.attribute_columns[index].key for index in indices]


@dataclass(frozen=True)
class StoredModel:
    """A previous run's `MODEL_TABLES`, by name."""

    tables: Mapping[str, pa.Table]

    @cached_property
    def entries(self) -> dict[str, dict[str, float]]:
        """The values of `weights` by kind and name, in the current schema."""
        entries: dict[str, dict[str, float]] = defaultdict(dict)
        for row in self.tables["weights"].to_pylist():
            entries[row["kind"]][row["name"]] = row["value"]
        if (version := entries.get("schema", {}).get("version", 1)) > SCHEMA_VERSION:
            raise InputError(
                f"The run's label model has schema version {version:g}, and this release reads up"
                f" to {SCHEMA_VERSION}. Upgrade graphsep-spark."
            )
        return dict(entries) if version > 1 else migrate_version_1(entries)

    @cached_property
    def arrays(self) -> dict[str, Any]:
        """The arrays and JSON values of `attribute_model` by name."""
        table, arrays = self.tables.get("attribute_model", ARRAY_SCHEMA.empty_table()), {}
        for name, text, shape, integers, floats in zip(*table.columns, strict=True):
            values = (integers if integers.is_valid else floats).values
            arrays[name.as_py()] = (
                json.loads(text.as_py())
                if text.is_valid
                else np.array(values).reshape(shape.as_py())
            )
        return arrays

    def load_encoder(self) -> AttributeEncoder | None:
        if not self.arrays:
            return None
        parameters = {
            name.removeprefix("encoder/"): array
            for name, array in self.arrays.items()
            if name.startswith("encoder/")
        }
        return AttributeEncoder(FeatureSchema.from_json(self.arrays["schema"]), parameters)

    def load_model(
        self, features: LabelFeatures, classes: Sequence[str], query_index: int
    ) -> tuple[LabelModel, LabelFeatures] | None:
        """Return the model, and `features` with the stored attribute ridges in one query.

        Returns None if the current task, classes or features are not those of the model.
        """
        entries, task = self.entries, features.query_set.task
        if task not in entries["task"]:
            return None
        try:
            calibrator = None
            if "calibration" in entries:
                calibrator = MonotoneCalibrator(np.array([*entries["calibration"].values()]))
            stack, rule = self._load_stack(features.stack_inputs, classes), self._load_rule(classes)
            model = LabelModel(task, stack, calibrator, self._load_trees(features, classes), rule)
            return model, self._restore_attribute_ridges(features, classes, query_index)
        except KeyError:
            return None

    def _load_stack(self, inputs: Sequence[Feature], classes: Sequence[str]) -> Stack:
        """Raise KeyError if a weighted input is missing, or the mixed classes differ."""
        indices = {feature.key: index for index, feature in enumerate(inputs)}
        weights = np.zeros((2, len(inputs)))
        for row, kind in zip(weights, ("weight", "mixing_weight"), strict=True):
            for key, weight in self.entries.get(kind, {}).items():
                if weight:
                    row[indices[key]] = weight
        if not (stored_mixing := self.entries.get("mixing")):
            return Stack(weights[0])
        if len(names := _list_mixing_names(classes)) != len(stored_mixing):
            raise KeyError("mixing")
        mixing = np.array([stored_mixing[name] for name in names]).reshape(-1, len(classes))
        return Stack(weights[0], weights[1], mixing[:-1], mixing[-1])

    def _load_rule(self, classes: Sequence[str]) -> DecisionRule:
        entries = self.entries
        if values := entries.get("threshold"):
            return ThresholdRule(values["intercept"], values["prior_exponent"])
        if values := entries.get("interval"):
            return IntervalRule(values["lower"], values["upper"])
        kinds = ("scale", "cost") if "scale" in entries else ()
        return ClassRule(*(np.array([entries[kind][name] for name in classes]) for kind in kinds))

    def _load_trees(
        self, features: LabelFeatures, classes: Sequence[str]
    ) -> BoostedCorrection | None:
        if not self.entries.keys() & {"tree_input", "tree_column"}:
            return None
        tree_classes = list(self.entries.get("tree_class", ()))
        if tree_classes not in ([], list(classes)):
            raise KeyError("tree_class")

        def find_indices(kind: str, inputs: Sequence[Feature]) -> np.ndarray:
            indices = {feature.key: index for index, feature in enumerate(inputs)}
            return np.array([indices[key] for key in self.entries.get(kind, ())], int)

        inputs = features.stack_inputs, features.tree_inputs
        input_indices, column_indices = map(find_indices, ("tree_input", "tree_column"), inputs)
        correction = BoostedCorrection(not tree_classes, input_indices, column_indices)
        shape = (
            len(correction.list_features(*inputs, len(classes))),
            correction.count_outputs(len(classes)),
        )
        return replace(correction, ensemble=TreeEnsemble.from_table(self.tables["trees"], *shape))

    def _restore_attribute_ridges(
        self, features: LabelFeatures, classes: Sequence[str], query_index: int
    ) -> LabelFeatures:
        """Replace the fitted coefficients by the stored ones. A new class keeps its fitted ones."""
        all_fits, fits = list(features.ridge_fits), list(features.ridge_fits[query_index])
        for index, family in enumerate(features.ridge_families):
            if family.is_structural:
                continue
            key, weights = family.models[0].key, fits[index].weights.copy()
            if self.arrays[f"{key}/columns"] != _list_column_keys(features, family):
                raise KeyError(key)
            _, current, stored = np.intersect1d(
                classes, self.arrays["classes"], return_indices=True
            )
            weights[:, :, current] = self.arrays[f"{key}/weights"][:, :, stored]
            fits[index] = replace(fits[index], means=self.arrays[f"{key}/means"], weights=weights)
        all_fits[query_index] = fits
        return replace(features, ridge_fits=all_fits)
