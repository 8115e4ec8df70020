"""Fit the label model and its baselines to one training set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphsep_spark.prediction.calibrator import MonotoneCalibrator
from graphsep_spark.prediction.labels.boosting import fit_correction
from graphsep_spark.prediction.labels.decision import (
    ClassRule,
    DecisionRule,
    IntervalRule,
    ThresholdRule,
)
from graphsep_spark.prediction.labels.features import BASE, LINK, RIDGE, SPREADING, Feature
from graphsep_spark.prediction.labels.model import LabelModel
from graphsep_spark.prediction.labels.stacking import (
    MAX_NEGATIVE_CELLS,
    Stack,
    TrainingSet,
    build_regression_problem,
    fit_stack,
)
from graphsep_spark.prediction.model_choice import ModelChoice

MODEL, CHANCE, EDGES_ALONE, ATTRIBUTES_ALONE = "model", "chance", "edges_alone", "attributes_alone"
WITHOUT_NETWORK = "without "  # followed by the network's name
SINGLE_INPUT_BASELINES = {"label_spreading": SPREADING, "link": LINK}
MIN_SIGNAL_Z_SCORE = 2.0


@dataclass(frozen=True)
class ModelTrainer:
    """Fits models to `training`. `tree_inputs` describe its tree columns."""

    training: TrainingSet
    tree_inputs: Sequence[Feature]
    seed: int

    def fit_models(
        self, requested_model: str, with_baselines: bool
    ) -> tuple[dict[str, LabelModel], ModelChoice]:
        """Return the model and the baselines by name, and the record of the model's choice.

        The baselines that omit some features use trees only if the model does.
        """
        inputs, chance = self.training.inputs, self._fit_chance_model()
        model, choice = self._fit_model(lambda _: True, requested_model, chance)
        models = {MODEL: model, CHANCE: chance}
        if not with_baselines:
            return models, choice
        for name, group in SINGLE_INPUT_BASELINES.items():
            if indices := [i for i, feature in enumerate(inputs) if feature.group == group]:
                models[name] = self._fit_single_input_model(indices, chance)
        subsets: dict[str, Callable[[Feature], bool]] = {}
        if any(feature.is_vote for feature in inputs):
            subsets[EDGES_ALONE] = lambda feature: not feature.needs_graphlets
        if any(feature.group == RIDGE and not feature.needs_graph for feature in inputs):
            subsets[ATTRIBUTES_ALONE] = lambda feature: not feature.needs_graph
        for network in dict.fromkeys(feature.network for feature in inputs if feature.network):
            subsets[WITHOUT_NETWORK + network] = _exclude_network(network)
        for name, is_used in subsets.items():
            models[name] = self._fit_model(is_used, choice.model, chance)[0]
        return models, choice

    def _fit_model(
        self, is_used: Callable[[Feature], bool], requested_model: str, chance: LabelModel
    ) -> tuple[LabelModel, ModelChoice]:
        """Fit all parts of a model on the features for which `is_used` holds."""
        training, mask = self.training, np.array([*map(is_used, self.training.inputs)])
        model = self._fit_linear_model(mask)
        scores = model.compute_scores(training)
        columns = {i: feature for i, feature in enumerate(self.tree_inputs) if is_used(feature)}
        starts = scores, model.to_log_odds(scores), chance.compute_scores(training)
        correction, choice = fit_correction(
            training, *starts, mask, columns, requested_model, self.seed
        )
        model = replace(chance if choice.replaces_linear else model, correction=correction)
        return replace(model, rule=self._fit_rule(model, chance)), choice

    def _fit_linear_model(self, mask: np.ndarray) -> LabelModel:
        training = self.training
        stack, calibrator = fit_stack(training, mask), None
        if training.task == "multilabel":
            cells, cell_weights = training.sample_cells(MAX_NEGATIVE_CELLS)
            scores = stack.predict(training.values)[cells].astype(float)
            calibrator = MonotoneCalibrator.fit(scores, training.targets[cells], cell_weights)
        return LabelModel(training.task, stack, calibrator)

    def _fit_chance_model(self) -> LabelModel:
        """Return the model that knows only the class frequencies, or the mean target."""
        mask = np.array([feature.group == BASE for feature in self.training.inputs])
        if self.training.task == "multiclass":
            return LabelModel("multiclass", Stack(mask.astype(float)))
        model = self._fit_linear_model(mask)
        return replace(model, rule=self._fit_rule(model))

    def _fit_single_input_model(self, indices: list[int], chance: LabelModel) -> LabelModel:
        """Return the best model of one of the inputs at `indices`."""
        training, unit_vectors = self.training, np.eye(len(self.training.inputs))
        if training.task == "multilabel":
            fits = {
                index: self._fit_thresholds(training.values[index], (0.0,)) for index in indices
            }
            best = max(fits, key=lambda index: fits[index][1])
            return LabelModel(training.task, Stack(unit_vectors[best]), rule=fits[best][0])
        if training.task == "multiclass":
            best = max(indices, key=training.single_input_fits.__getitem__)
            stack = Stack(unit_vectors[best] * training.single_input_fits[best][1])
            model = LabelModel(training.task, stack)
        else:
            masks = (unit_vectors[indices] + chance.stack.weights) != 0
            model = min(map(self._fit_linear_model, masks), key=lambda m: self._get_losses(m).sum())
        return replace(model, rule=self._fit_rule(model))

    def _fit_rule(self, model: LabelModel, chance: LabelModel | None = None) -> DecisionRule:
        """Fit the rule. A multi-label model no better than `chance` assigns only likely terms."""
        training = self.training
        predictions = model.predict(training, training.tree_folds)
        if training.task == "multiclass":
            return ClassRule.fit(predictions)
        if training.task == "regression":
            regressors, penalties = build_regression_problem(training, model.stack.weights != 0)
            inverse = np.linalg.inv(regressors.T @ regressors + np.diag(penalties))
            leverages = np.einsum("ij,ij->i", regressors @ inverse, regressors).clip(max=0.9)
            return IntervalRule.fit((training.targets - predictions)[:, 0] / (1 - leverages))
        if chance:
            gains = self._get_losses(chance) - model.compute_losses(predictions, training.targets)
            optimism = np.count_nonzero(model.stack.weights)
            if gains.sum() - optimism < MIN_SIGNAL_Z_SCORE * gains.std() * np.sqrt(len(gains)):
                return ThresholdRule()
        return self._fit_thresholds(predictions)[0]

    def _fit_thresholds(
        self, scores: np.ndarray, *prior_exponents: tuple[float, ...]
    ) -> tuple[ThresholdRule, float]:
        training = self.training
        y_true, inner_folds = training.targets > 0, training.inner_folds
        return ThresholdRule.fit(scores, training.values[0], y_true, inner_folds, *prior_exponents)

    def _get_losses(self, model: LabelModel) -> np.ndarray:
        return model.compute_losses(model.predict(self.training), self.training.targets)


def _exclude_network(network: str) -> Callable[[Feature], bool]:
    """Return a filter of the features that ignore `network`, which those of the union do not."""
    return lambda feature: (
        feature.network != network and (feature.network != "" or not feature.needs_graph)
    )
