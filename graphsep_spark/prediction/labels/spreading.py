"""Label spreading (Zhou et al. 2004): the fixed point of `F = a S F + (1 - a) Y`.

With `P = D^-1 A`, `S^k Y = D^1/2 P^k D^-1/2 Y`. One random walk serves every `a`, and the factor on
the left cancels when a node's scores are normalized.
"""

from dataclasses import dataclass

import numpy as np

from graphsep_spark.kernel import kernel
from graphsep_spark.linalg.grid import Grid
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.prediction.labels.propagation import LabelBatch

ALPHAS = (0.3, 0.8, 0.95, 0.99)
MIN_STEPS = 6
MIXING_TOLERANCE = 0.0003  # relative change of a random vector over two steps
MIN_STEP_WEIGHT = 1e-7


def compute_step_weight(alpha: float, step: int, step_count: int) -> float:
    """Return a walk step's discount. The last two steps represent all later odd and even ones."""
    return alpha**step / (1 - alpha**2 if step >= step_count - 1 else 1)


def estimate_mixing_steps(transitions: Grid, max_steps: int) -> int:
    """Return the steps after which a walk from a random vector converges, at most `max_steps`."""
    previous = RowBlocks.generate_random(transitions.workers, (transitions.shape[0], 4), 0)
    threshold = MIXING_TOLERANCE**2 * previous.compute_inner_product(previous)
    for step_count in range(2, max_steps, 2):
        current = transitions.multiply(transitions.multiply(previous))
        change = current.transform_blocks(np.subtract, previous)
        if step_count >= MIN_STEPS and change.compute_inner_product(change) < threshold:
            return step_count
        previous = current
    return max_steps


@dataclass(frozen=True)
class LabelSpreading:
    """The weighted mean of the visible targets that reach a node, for each of `ALPHAS`."""

    transitions: Grid
    inverse_root_degrees: RowBlocks
    step_count: int
    variants = ALPHAS

    def count_columns(self, class_count: int) -> int:
        return class_count + 1

    def solve_batch(self, batch: LabelBatch) -> list[RowBlocks]:
        """Return for each alpha the discounted sum of the walk's steps."""
        current, buffer = batch.build_columns(_append_visibility), None
        current = current.transform_blocks(np.multiply, self.inverse_root_degrees, buffer=current)
        sums = [current.transform_blocks(np.multiply, np.float32(0)) for _ in ALPHAS]
        for step in range(1, self.step_count + 1):
            current, buffer = self.transitions.multiply(current, buffer=buffer), current
            for k, alpha in enumerate(ALPHAS):
                weight = compute_step_weight(alpha, step, self.step_count)
                if weight > MIN_STEP_WEIGHT:
                    sums[k] = sums[k].transform_blocks(
                        _add_scaled_block, current, np.float32(weight), buffer=sums[k]
                    )
        return sums

    @staticmethod
    def compute_scores(results: list[np.ndarray], prior: np.ndarray) -> np.ndarray:
        """Normalize the sums. A node that no label reaches gets the prior."""
        sums = np.stack(results)
        means = np.broadcast_to(prior, sums[..., :-1].shape).copy()
        return np.divide(sums[..., :-1], sums[..., -1:], out=means, where=sums[..., -1:] > 1e-30)


class ResidualSpreading(LabelSpreading):
    """Spreading of a regression's residuals, which are zero where none reaches a node."""

    @staticmethod
    def compute_scores(results: list[np.ndarray], prior: np.ndarray) -> np.ndarray:
        return LabelSpreading.compute_scores(results, np.zeros_like(prior))


def _append_visibility(targets: np.ndarray, is_visible: np.ndarray, _: np.ndarray) -> np.ndarray:
    return np.hstack([targets, is_visible])


def _add_scaled_block(
    total: np.ndarray, term: np.ndarray, weight: np.float32, out: np.ndarray
) -> None:
    _add_scaled(total.ravel(), term.ravel(), weight, out.ravel())


@kernel
def _add_scaled(total: np.ndarray, term: np.ndarray, weight: np.float32, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = total[i] + weight * term[i]
