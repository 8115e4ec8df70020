"""Locate public data sets, and cache the inputs that are generated or derived from them."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from benchmarks import generators
from benchmarks.edge_arrays import build_adjacency, read_rows

NETWORKX_GRAPHS = ("plc1m", "small-world")
GENERATED_PREFIX = "generated-"
SMOKE_SIZE = 300


@dataclass(frozen=True)
class Inputs:
    """Paths of benchmark inputs. In a smoke run, every name resolves to one tiny data set."""

    data_directory: Path | None
    cache_directory: Path
    smoke: bool

    def limit_size(self, size: int | str) -> int:
        """Return the size of a generated input, which is small in a smoke run."""
        return min(int(size), SMOKE_SIZE) if self.smoke else int(size)

    def get_cached(self, name: str, write: Callable[..., None], *args) -> Path:
        """Return the cached file or directory `name`, created once by `write(path, *args)`."""
        path = self.cache_directory / name
        if not path.exists():
            self.cache_directory.mkdir(parents=True, exist_ok=True)
            partial_path = path.with_name(f"partial-{name}")
            shutil.rmtree(partial_path, ignore_errors=True)
            write(partial_path, *args)
            partial_path.rename(path)
        return path

    def get_directory(self, name: str) -> Path:
        """Return the directory of a public data set, or of `generated-NODES`."""
        if name.startswith(GENERATED_PREFIX):
            node_count = self.limit_size(name.removeprefix(GENERATED_PREFIX))
            return self.get_cached(name, generators.write_labeled_graph, node_count)
        if self.smoke:
            return self.get_cached("smoke", generators.write_smoke_dataset)
        if not (self.data_directory and (self.data_directory / name).exists()):
            raise FileNotFoundError(f"--data must name a directory that contains {name!r}.")
        return self.data_directory / name

    def get_file(self, name: str, table: str = "edges") -> Path:
        """Return a data set's table, such as `edges` or `labels`, whatever its extension."""
        if name in NETWORKX_GRAPHS and not self.smoke:
            return self.get_cached(
                f"{name}.tsv.gz",
                lambda path: generators.write_rows(path, generators.generate_networkx_edges(name)),
            )
        directory = self.get_directory(name)
        return next(directory.glob(f"{table}.*"), directory / table)

    def get_component_edges(self, name: str) -> Path:
        """Return a text file of the distinct edges of the largest component, with original IDs."""

        def write_edges(path: Path) -> None:
            ids, adjacency = read_largest_component(self.get_file(name))
            generators.write_rows(path, ids[np.transpose(sparse.triu(adjacency).nonzero())])

        return self.get_cached(f"{name}-component.tsv", write_edges)

    def get_component_matrix(self, name: str) -> Path:
        """Return a SciPy file of the largest component's adjacency matrix."""

        def write_matrix(path: Path) -> None:
            adjacency = read_largest_component(self.get_file(name))[1]
            sparse.save_npz(path, sparse.csr_matrix(adjacency, dtype=np.int32).sorted_indices())

        return self.get_cached(f"{name}.npz", write_matrix)


def read_largest_component(path: Path) -> tuple[np.ndarray, sparse.csr_array]:
    """Return the IDs and the adjacency matrix of the largest component.

    A public network is ordered by ID as text, and a NetworkX graph in its own order.
    """
    ids, edges = np.unique(read_rows(path), return_inverse=True)
    adjacency = build_adjacency(edges.reshape(-1, 2), len(ids))
    components = connected_components(adjacency)[1]
    nodes = np.flatnonzero(components == np.bincount(components).argmax())
    if path.stem.removesuffix(".tsv") not in NETWORKX_GRAPHS:
        nodes = nodes[np.argsort(ids[nodes].astype(str))]
    return ids[nodes], adjacency[nodes][:, nodes]
