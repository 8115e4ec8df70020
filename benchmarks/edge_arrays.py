"""Read rows and build adjacency matrices, with few imports, as these count in a peer's memory."""

from pathlib import Path

import numpy as np
from scipy import sparse


def read_rows(path: Path | str) -> np.ndarray:
    """Read a headerless tab-separated file, or Parquet."""
    import pandas as pd

    if Path(path).is_dir() or Path(path).suffix == ".parquet":
        return pd.read_parquet(path).to_numpy()
    return pd.read_csv(path, sep="\t", header=None).to_numpy()


def build_adjacency(edges: np.ndarray, node_count: int) -> sparse.csr_array:
    """Build the symmetric Boolean adjacency matrix of rows of node indices, without self loops."""
    src, dst = edges.astype(np.int32).T
    arcs = sparse.csr_array((src != dst, (src, dst)), shape=(node_count, node_count))
    return arcs + arcs.T
