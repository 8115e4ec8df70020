"""Recall and NDCG of each user's top items, for the model and three baselines."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.linalg.top_k import find_top_k_indices
from graphsep_spark.prediction.links.context import LinkContext
from graphsep_spark.prediction.links.edges import Edges, is_in_sorted
from graphsep_spark.prediction.links.feature_graph import FeatureGraph
from graphsep_spark.prediction.links.ranking import METHODS, ScoredBatch
from graphsep_spark.summary_records import SummaryFields

LIST_LENGTH = 20
MAX_CELLS, MIN_USER_COUNT = 1 << 27, 1000  # users times items that the dense baselines score
CELLS_PER_BLOCK, BLOCKS_PER_TASK = 1 << 21, 16
_DISCOUNTS = 1 / np.log2(np.arange(LIST_LENGTH) + 2)


@dataclass(frozen=True)
class ListMetrics(SummaryFields):
    """Means over the tested users."""

    recall_at_20: float
    ndcg_at_20: float


@dataclass(frozen=True)
class RecommendationMetrics(ListMetrics):
    """The model's metrics, and those of popularity, L3 and a truncated SVD on the same users."""

    section = "links"
    recommendation_baselines: dict[str, ListMetrics]
    test_users: int
    users_with_test_items: int


@dataclass(frozen=True)
class RecommendationTest:
    """Users with a hidden item. As a callback of `Ranker`, it sums the metrics of their lists."""

    hidden: Edges
    users: SharedArray  # ascending
    total_user_count: int

    @classmethod
    def from_hidden(
        cls, context: LinkContext, hidden: Edges, use_all_users: bool
    ) -> "RecommendationTest":
        """Select all users with a hidden item, or a sample that fits MAX_CELLS."""
        space, users = hidden.space, np.unique(hidden.pairs >> 32)
        count = max(MAX_CELLS // (space.node_count - space.left_count), MIN_USER_COUNT)
        sample = np.random.default_rng([context.seed, 3]).permutation(users)
        sample = np.sort(sample if use_all_users else sample[:count])
        return cls(
            hidden, SharedArray.from_values(context.create_store(), "users", sample), len(users)
        )

    def __call__(self, batch: ScoredBatch) -> np.ndarray:
        """Return the summed (recall, NDCG) of the model's lists, and of L3's."""
        indices = np.flatnonzero(is_in_sorted(batch.sources, self.users.values))
        methods = METHODS.index("model"), METHODS.index("l3")
        tops = [batch.select_top_per_source(LIST_LENGTH, indices, method) for method in methods]
        return np.array([self._sum_metrics(batch.pairs[kept], ranks) for kept, ranks in tops])

    def compute_metrics(
        self, context: LinkContext, graph: FeatureGraph, batch_sums: list[np.ndarray]
    ) -> RecommendationMetrics:
        """Average the `batch_sums` that this callback returned, and score the dense baselines."""
        users, space = self.users.values, graph.space
        block_size = max(CELLS_PER_BLOCK // (space.node_count - space.left_count), 1)
        blocks = np.split(users, range(block_size, len(users), block_size))
        tasks = [blocks[i : i + BLOCKS_PER_TASK] for i in range(0, len(blocks), BLOCKS_PER_TASK)]
        dense_sums = context.engine.map(partial(self._score_dense_baselines, graph), tasks)
        means = np.vstack([sum(batch_sums), sum(dense_sums)]) / len(users)
        model, l3, popularity, svd = means.tolist()
        baselines = {"popularity": popularity, "l3": l3, "svd": svd}
        metrics = {name: ListMetrics(*values) for name, values in baselines.items()}
        return RecommendationMetrics(model[0], model[1], metrics, len(users), self.total_user_count)

    def _score_dense_baselines(self, graph: FeatureGraph, blocks: list[np.ndarray]) -> np.ndarray:
        """Return the summed (recall, NDCG) of popularity, and of the SVD, over all items."""
        graph, left_count, sums = graph.cache_locally(), graph.space.left_count, np.zeros((2, 2))
        (indptr, indices), item_rows = graph.lists, graph["rows"][left_count:]
        item_factors, degrees = graph["right_factors"][item_rows], graph["degrees"][item_rows]
        for users in blocks:
            rows = graph["rows"][users]
            seen = [graph["nodes"][indices[indptr[row] : indptr[row + 1]]] for row in rows]
            seen_rows = np.arange(len(rows)).repeat(graph["degrees"][rows])
            popularity = np.tile(degrees.astype(np.float32), (len(rows), 1))
            for k, scores in enumerate((popularity, graph["left_factors"][rows] @ item_factors.T)):
                scores[seen_rows, np.concatenate(seen) - left_count] = -np.inf
                items = left_count + find_top_k_indices(scores, LIST_LENGTH)
                ranks = np.tile(np.arange(items.shape[1]) + 1, len(users))
                sums[k] += self._sum_metrics((users[:, None] << 32 | items).ravel(), ranks)
        return sums

    def _sum_metrics(self, pairs: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Return the sums over users of the recall and the NDCG of ranked (user, item) `pairs`."""
        hidden = self.hidden.pairs
        is_hit = is_in_sorted(pairs, hidden)
        users, gains = pairs[is_hit] >> 32, _DISCOUNTS[ranks[is_hit] - 1]
        counts = np.searchsorted(hidden, (users + 1) << 32) - np.searchsorted(hidden, users << 32)
        ideal_gains = np.cumsum(_DISCOUNTS)[np.minimum(counts, LIST_LENGTH) - 1]
        return np.array([np.sum(1 / counts), np.sum(gains / ideal_gains)])
