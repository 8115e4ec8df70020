"""Full-batch training with Adam and early stopping."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphsep_spark.analyses.gcn.network import (
    AttributedGraph,
    Targets,
    Weights,
    compute_cross_entropy,
    compute_logits,
    compute_loss_and_gradients,
    initialize_weights,
)
from graphsep_spark.analyses.gcn.settings import GcnSettings
from graphsep_spark.errors import InputError
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.progress import log_elapsed_time
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.output import Output


@dataclass(frozen=True)
class TrainingSet:
    """The graph and targets available to training. It contains no test labels."""

    graph: AttributedGraph
    train: Targets
    validation: Targets
    class_count: int


@dataclass(frozen=True)
class TrainedGcn:
    """The best weights and the loss history of one training run."""

    seed: int
    weights: Weights  # from the epoch of lowest validation loss
    losses: np.ndarray  # a row per epoch: training, validation

    @property
    def best_epoch(self) -> int:
        return int(self.losses[:, 1].argmin()) + 1


class Adam:
    """The Adam optimizer with beta1 = 0.9, beta2 = 0.999 and epsilon = 1e-8."""

    def __init__(
        self, weights: Weights, learning_rate: float, weight_decays: tuple[float, ...]
    ) -> None:
        self.learning_rate, self.weight_decays, self.step_count = learning_rate, weight_decays, 0
        self.moments = [np.zeros((2, weight.size), np.float32) for weight in weights]

    def update_weights(self, weights: Weights, gradients: Weights) -> Weights:
        """Return the updated weights, which overwrite `gradients`."""
        self.step_count += 1
        step_size = self.learning_rate / (1 - 0.9**self.step_count)
        bias_correction = 1 / (1 - 0.999**self.step_count)
        for weight, gradient, (first_moment, second_moment), decay in zip(
            weights, gradients, self.moments, self.weight_decays, strict=True
        ):
            flat = weight.reshape(-1), gradient.reshape(-1)
            _apply_adam_update(
                *flat,
                first_moment,
                second_moment,
                np.array([step_size, bias_correction, decay], np.float32),
            )
        return gradients


@kernel
def _apply_adam_update(
    weight: np.ndarray,
    gradient: np.ndarray,
    first_moment: np.ndarray,
    second_moment: np.ndarray,
    coefficients: np.ndarray,
) -> None:
    """Update in one fused pass: with identity features, the weights have a row per node."""
    step_size, bias_correction, decay = coefficients
    for i in range(len(weight)):
        total_gradient = gradient[i] + decay * weight[i]
        first_moment[i] += np.float32(0.1) * (total_gradient - first_moment[i])
        second_moment[i] += np.float32(0.001) * (total_gradient * total_gradient - second_moment[i])
        gradient[i] = weight[i] - step_size * first_moment[i] / (
            np.sqrt(second_moment[i] * bias_correction) + np.float32(1e-8)
        )


def train_models(
    resources: Resources,
    output: Output,
    training_set: TrainingSet,
    settings: GcnSettings,
    seed: int,
) -> list[TrainedGcn]:
    """Train `gcn_runs` models from consecutive seeds and write the table `gcn_history`."""
    seeds, workers = range(seed, seed + settings.gcn_runs), resources.workers
    with resources.time_step("training"), log_elapsed_time("Training"):
        models = workers.map(train_model, seeds, workers.broadcast_value(training_set), settings)
    epoch_counts = [len(model.losses) for model in models]
    losses = np.concatenate([model.losses for model in models])
    history = {
        "seed": np.repeat(seeds, epoch_counts),
        "epoch": np.concatenate([np.arange(1, count + 1) for count in epoch_counts]),
        "train_loss": losses[:, 0],
        "validation_loss": losses[:, 1],
    }
    output.write_table("gcn_history", pa.table(history))
    return models


def train_model(seed: int, training_set: TrainingSet, settings: GcnSettings) -> TrainedGcn:
    """Train one model, stopping after `patience` epochs without a lower validation loss."""
    rng = np.random.default_rng(seed)
    best_weights = weights = initialize_weights(
        training_set.graph, settings.hidden, training_set.class_count, rng
    )
    optimizer = Adam(weights, settings.learning_rate, weight_decays=(settings.weight_decay, 0))
    losses: list[tuple[float, float]] = []
    best_loss, best_epoch = np.inf, 0
    for epoch in range(settings.epochs):
        loss, gradients = compute_loss_and_gradients(
            training_set.graph, weights, training_set.train, settings.dropout, rng
        )
        weights = optimizer.update_weights(weights, gradients)
        validation_loss = compute_cross_entropy(
            compute_logits(training_set.graph, weights), training_set.validation
        )
        if not np.isfinite(validation_loss):
            raise InputError(f"Training diverged in epoch {epoch + 1}. Lower --learning-rate.")
        losses.append((loss, validation_loss))
        if validation_loss < best_loss:
            best_weights, best_loss, best_epoch = weights, validation_loss, epoch
        elif epoch - best_epoch >= settings.patience:
            break
    return TrainedGcn(seed, best_weights, np.array(losses))
