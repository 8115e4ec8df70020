"""Features of every node for a seed set: walks, graphlet votes and neighborhood similarity."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.matrices.representations import GPMI
from graphsep_spark.linalg.products import multiply_block
from graphsep_spark.linalg.scaling import invert_positive
from graphsep_spark.prediction.labels.spreading import compute_step_weight
from graphsep_spark.prediction.labels.votes import build_vote_matrices
from graphsep_spark.prediction.seeds import similarity
from graphsep_spark.prediction.seeds.similarity import scale_matrix
from graphsep_spark.summary_records import SummaryRecord

DAMPINGS = (0.25, 0.85)
WALK_STEPS = 8
VOTE_GRAPHLETS = (2, 8)  # triangle and 4-clique
WALK_FEATURES = tuple(f"random walk (damping {damping})" for damping in DAMPINGS)
# The group under which `explain` sums each feature, in the order of `compute_features`.
FEATURE_GROUPS = {
    **dict.fromkeys(WALK_FEATURES, "walks"),
    "two normalized steps": "walks",
    "neighborhood cosine": "shared neighbors",
    "one normalized step": "walks",
    "triangle votes": "triangles",
    "4-clique votes": "4-cliques",
    "seeds among its nearest": "shared neighbors",
    "among the seeds' nearest": "shared neighbors",
    "squared cosine to near seeds": "shared neighbors",
    "log degree": "degree",
    "squared log degree": "degree",
    "log degree by the seeds' log degree": "degree",
}
FEATURE_NAMES = tuple(FEATURE_GROUPS)
DEGREE_FEATURE_COUNT = 3


@dataclass(frozen=True)
class NetworkMatrices:
    """The seed-independent matrices of one network, which every worker keeps in memory."""

    degrees: np.ndarray
    inverse_root_strengths: np.ndarray  # D^-1/2, as a column
    normalized_adjacency: sparse.csr_array  # S = D^-1/2 A D^-1/2
    vectors: sparse.csr_array  # their inner products are the neighborhood cosines
    graphlet_votes: dict[int, sparse.csr_array]  # row s has the votes that the seed s casts
    neighbor_votes: list[sparse.csr_array]  # likewise, from the nearest-neighbor graph

    @classmethod
    def from_embedder(cls, embedder: Embedder) -> tuple["NetworkMatrices", list[SummaryRecord]]:
        """Build the matrices of `embedder.graph`, and return them with their approximations."""
        graph = embedder.graph
        adjacency = graph.read_edge_rows()
        adjacency = scale_matrix(adjacency, 1 / adjacency.data.mean())
        scales = (invert_positive(adjacency.sum(axis=1)) ** 0.5).astype(np.float32)
        vectors = similarity.build_neighborhood_vectors(adjacency)
        nearest, records = similarity.build_nearest_neighbor_graph(
            vectors, embedder.resources.workers
        )
        shares = scale_matrix(nearest, invert_positive(nearest.sum(axis=1)))
        votes = dict.fromkeys(VOTE_GRAPHLETS, sparse.csr_array(adjacency.shape, dtype=np.float32))
        matrices, vote_records = build_vote_matrices(embedder, "", [GPMI[k] for k in votes])
        records += vote_records
        for matrix in matrices[1:]:  # the first has the edges
            chunks = map(sparse.csr_array, matrix.reader.read_chunks(slice(0, graph.node_count)))
            votes[matrix.graphlet] = sparse.csr_array(sparse.vstack([*chunks]).T)
        neighbor_votes = [sparse.csr_array(shares.T), shares, nearest.maximum(nearest.T)]
        normalized = scale_matrix(adjacency, scales, scales)
        degrees = np.array(graph.degrees)
        return cls(degrees, scales[:, None], normalized, vectors, votes, neighbor_votes), records

    @cached_property
    def return_probabilities(self) -> np.ndarray:
        """The diagonal of S^2."""
        return self.normalized_adjacency.power(2).sum(axis=1)

    def compute_features(self, seeds: sparse.csr_array, out: np.ndarray) -> None:
        """Write FEATURE_NAMES to `out[feature, node, query]`. Row q of `seeds` is a seed set.

        A seed feature x becomes `log(1 + x / rms(x))`, with the root mean square over the
        non-seeds, so one set of weights suits networks and sets of any size.
        """
        adjacency, walk_count = self.normalized_adjacency, len(DAMPINGS)
        self._compute_walks(seeds, out[:walk_count])
        two_steps, cosines, *vote_features = out[walk_count:-DEGREE_FEATURE_COUNT]
        vote_matrices = adjacency, *self.graphlet_votes.values(), *self.neighbor_votes
        for feature, matrix in zip(vote_features, vote_matrices, strict=True):
            (seeds @ matrix).T.toarray(out=feature)
        multiply_block(adjacency, vote_features[0], two_steps)
        multiply_block(self.vectors, (seeds @ self.vectors).T.toarray(order="C"), cosines)
        queries, nodes = seeds.nonzero()
        for feature in out[:-DEGREE_FEATURE_COUNT]:
            feature[nodes, queries] = 0
            feature *= (
                invert_positive(np.einsum("ij,ij->j", feature, feature) / len(feature)) ** 0.5
            )
            np.log(np.add(feature, 1, out=feature), out=feature)
        log_degrees = np.log(np.maximum(self.degrees, 1), dtype=np.float32)
        log_degrees = (log_degrees - log_degrees.mean()) / max(log_degrees.std(), 0.1)
        out[-3], out[-2] = log_degrees[:, None], log_degrees[:, None] ** 2
        out[-1] = np.outer(log_degrees, seeds @ log_degrees / seeds.sum(axis=1))

    def _compute_walks(self, seeds: sparse.csr_array, out: np.ndarray) -> None:
        """Write the random walk with restart for each of DAMPINGS, up to a constant factor.

        `(A D^-1)^k y = D^1/2 S^k D^-1/2 y`.
        """
        adjacency, scales = self.normalized_adjacency, self.inverse_root_strengths
        walk = (scale_matrix(seeds, 1, scales[:, 0]) @ adjacency).T.toarray(order="C")
        out[:] = 0
        for step in range(1, WALK_STEPS + 1):
            walk = multiply_block(adjacency, walk) if step > 1 else walk
            for total, damping in zip(out, DAMPINGS, strict=True):
                total += np.float32(compute_step_weight(damping, step, WALK_STEPS)) * walk
        out *= invert_positive(scales)


def compute_features(networks: list[NetworkMatrices], seeds: sparse.csr_array) -> np.ndarray:
    """Return the features with shape (networks, features, nodes, queries)."""
    features = np.empty((len(networks), len(FEATURE_NAMES), *seeds.shape[::-1]), np.float32)
    for network, network_features in zip(networks, features, strict=True):
        network.compute_features(seeds, network_features)
    return features
