"""The GCN's forward pass, loss and gradients."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, softmax

from graphsep_spark.analyses.gcn.filters import GraphFilter
from graphsep_spark.linalg.products import multiply_block

type Features = np.ndarray | sparse.csr_array
Weights = list[np.ndarray]  # W1 and W2


@dataclass(frozen=True)
class AttributedGraph:
    """A graph filter and the node features that it propagates."""

    filter: GraphFilter
    features: Features


@dataclass(frozen=True)
class Targets:
    """Labeled node indices and their class indices."""

    nodes: np.ndarray
    classes: np.ndarray


def initialize_weights(
    graph: AttributedGraph, hidden_width: int, class_count: int, rng: np.random.Generator
) -> Weights:
    """Return Glorot-uniform weights for both layers."""
    return [
        rng.uniform(-1, 1, (fan_in, fan_out * graph.filter.term_count)).astype(np.float32)
        * (6 / (fan_in + fan_out)) ** 0.5
        for fan_in, fan_out in (
            (graph.features.shape[1], hidden_width),
            (hidden_width, class_count),
        )
    ]


def compute_logits(graph: AttributedGraph, weights: Weights) -> np.ndarray:
    """Return the output logits `Z2`, without dropout."""
    z1 = graph.filter.sum_terms(multiply_block(graph.features, weights[0]))
    return graph.filter.sum_terms(np.maximum(z1, 0, out=z1) @ weights[1])


def compute_accuracy(logits: np.ndarray, targets: Targets) -> float:
    return float((logits[targets.nodes].argmax(axis=1) == targets.classes).mean())


def compute_cross_entropy(logits: np.ndarray, targets: Targets) -> float:
    log_probabilities = log_softmax(logits[targets.nodes], axis=1)
    return float(-log_probabilities[np.arange(len(log_probabilities)), targets.classes].mean())


def compute_loss_and_gradients(
    graph: AttributedGraph,
    weights: Weights,
    targets: Targets,
    dropout: float,
    rng: np.random.Generator,
) -> tuple[float, Weights]:
    """Run one forward and backward pass, with dropout on each layer's input.

    The filter is symmetric, so `(Ah H)^T G` is computed as `H^T (Ah G)`; `Ah X` is never formed.
    """
    features = _apply_dropout(graph.features, dropout, rng)
    z1 = graph.filter.sum_terms(multiply_block(features, weights[0]))
    hidden = _apply_dropout(np.maximum(z1, 0, out=z1), dropout, rng)
    z2 = graph.filter.sum_terms(hidden @ weights[1])

    error = np.zeros_like(z2)
    error[targets.nodes] = softmax(z2[targets.nodes], axis=1)
    error[targets.nodes, targets.classes] -= 1
    output_gradient = graph.filter.expand_terms(error / len(targets.nodes))
    hidden_gradient = output_gradient @ (weights[1].T / (1 - dropout))
    hidden_gradient *= hidden > 0  # the ReLU and dropout mask
    transposed_features = features.T if isinstance(features, np.ndarray) else features.T.tocsr()
    gradients = [
        multiply_block(transposed_features, graph.filter.expand_terms(hidden_gradient)),
        hidden.T @ output_gradient,
    ]
    return compute_cross_entropy(z2, targets), gradients


def _apply_dropout(values: Features, rate: float, rng: np.random.Generator) -> Features:
    """Zero each stored entry with probability `rate`, and scale the rest by `1 / (1 - rate)`."""
    if not isinstance(values, np.ndarray):
        masked = _apply_dropout(values.data, rate, rng)
        return sparse.csr_array((masked, values.indices, values.indptr), shape=values.shape)
    # Each 64-bit random word supplies 16 bits to four entries.
    random_bits = rng.bit_generator.random_raw(-(-values.size // 4)).view(np.uint16)[: values.size]
    masked = values * (random_bits.reshape(values.shape) >= int(rate * 2**16))
    masked *= 1 / (1 - rate)
    return masked
