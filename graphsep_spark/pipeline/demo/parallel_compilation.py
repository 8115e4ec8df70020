"""Compile the demo's kernels in two processes, because numba compiles under one lock per process.

The processes execute different stages on small inputs, and share the results through numba's disk
cache. If the child fails, the demo compiles the remaining kernels itself.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphsep_spark.graph.build import build_graph_from_edges
from graphsep_spark.graphlets.adjacency_kernels import compute_adjacency_rows
from graphsep_spark.graphlets.catalog import GRAPHLETS
from graphsep_spark.graphlets.in_memory import build_full_matrices
from graphsep_spark.pipeline.demo import example_network
from graphsep_spark.pipeline.embed import EmbedArguments
from graphsep_spark.pipeline.evaluate import EvaluateArguments
from graphsep_spark.pipeline.predict import PredictArguments
from graphsep_spark.pipeline.support.arguments import execute_command


def is_cache_empty() -> bool:
    """Return whether the slowest kernel to compile has no entry in the disk cache."""
    dispatcher: Any = compute_adjacency_rows
    cache_file = getattr(getattr(dispatcher, "_cache", None), "_cache_file", None)
    return cache_file is not None and not cache_file._load_index()


@contextmanager
def compile_in_parallel() -> Iterator[None]:
    """Compile the embedding's kernels. A child compiles the others, before and during the block."""
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        try:
            execute_command(EmbedArguments(example_network()[0], representation="line", dim=8))
            assert child.stdout
            child.stdout.readline()  # the adjacency kernel is cached
            yield
        finally:
            child.kill()


def _compile_in_child() -> None:
    network, labels = example_network()
    graph = build_graph_from_edges(*np.transpose(network.edges))
    build_full_matrices(graph, tuple(GRAPHLETS), 1)
    print(flush=True)
    vectors = np.random.default_rng(0).normal(size=(40, 2))
    execute_command(EvaluateArguments(vectors, np.arange(40) % 2, folds=2, trees=1, cores=1))
    execute_command(PredictArguments(network, labels, dim=8, folds=2, cores=1))


if __name__ == "__main__":
    _compile_in_child()
