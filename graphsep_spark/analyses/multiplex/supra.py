"""The supra-Laplacian. Node v in layer l has the index `l * node_count + v`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse


@dataclass(frozen=True)
class Multiplex:
    """Adjacency matrices over the same nodes, and the adjacency of the layers themselves."""

    layers: list[sparse.csr_array]
    layer_graph: sparse.csr_array

    @property
    def node_count(self) -> int:
        return self.layers[0].shape[0]

    def build_supra_laplacian(self, dx: float) -> sparse.csr_array:
        """Return `blockdiag(L_1, ..., L_M) + dx * (L_layers kron I)`."""
        intralayer, interlayer = self._laplacian_terms
        return intralayer + dx * interlayer

    @cached_property
    def _laplacian_terms(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        interlayer = sparse.kron(
            build_laplacian(self.layer_graph), sparse.eye_array(self.node_count), "csr"
        )
        return build_laplacian(sparse.block_diag(self.layers, "csr")), interlayer


@dataclass(frozen=True)
class NamedMultiplex:
    """A multiplex with the names of its layers and the ids of its nodes."""

    multiplex: Multiplex
    layer_names: pa.Array
    node_ids: pa.Array

    def build_key_columns(self) -> dict[str, pa.Array]:
        """Return the columns `layer` and `node`, with one row per supra-Laplacian row."""
        layer, node = np.divmod(
            np.arange(len(self.layer_names) * len(self.node_ids)), len(self.node_ids)
        )
        return {"layer": self.layer_names.take(layer), "node": self.node_ids.take(node)}


def build_laplacian(adjacency: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(sparse.diags_array(adjacency.sum(axis=1), dtype=float) - adjacency)


def build_layer_graph(layer_count: int, shape: str) -> sparse.csr_array:
    """Return the adjacency matrix of a `complete` graph or a `chain` of layers."""
    distance = np.abs(np.subtract.outer(np.arange(layer_count), np.arange(layer_count)))
    return sparse.csr_array(distance > 0 if shape == "complete" else distance == 1, dtype=float)
