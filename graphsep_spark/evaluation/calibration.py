"""Reliability curve and expected calibration error of predicted probabilities."""

from dataclasses import dataclass

import numpy as np

from graphsep_spark.summary_records import SummaryFields

BIN_COUNT = 10


@dataclass(frozen=True)
class Calibration(SummaryFields):
    """Mean probability and accuracy (`right`) in equal-frequency bins of predictions."""

    error: float  # mean absolute difference over the bins
    probability: list[float]
    right: list[float]

    @classmethod
    def from_predictions(cls, probabilities: np.ndarray, is_correct: np.ndarray) -> "Calibration":
        """Bin the predictions by probability and compare each bin with its accuracy."""
        order = np.argsort(probabilities, kind="stable")
        bins = np.array_split(order, min(BIN_COUNT, len(order)))
        mean_probabilities = np.array(
            [probabilities[bin_rows].mean(dtype=float) for bin_rows in bins]
        )
        accuracies = np.array([is_correct[bin_rows].mean(dtype=float) for bin_rows in bins])
        return cls(
            float(np.abs(mean_probabilities - accuracies).mean()),
            mean_probabilities.tolist(),
            accuracies.tolist(),
        )
