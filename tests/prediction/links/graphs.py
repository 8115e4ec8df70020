"""Edges and feature graphs of NetworkX graphs whose nodes are 0 to n - 1."""

import networkx as nx
import numpy as np

from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.prediction.links.edges import Edges, PairSpace
from graphsep_spark.prediction.links.feature_graph import build_feature_graph
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore


def build_edges(network, left_count=0, weights=None, times=None):
    space = PairSpace(len(network), network.is_directed(), left_count)
    pairs = np.sort(space.pack_pairs(*np.transpose(list(network.edges))))
    if times is None:
        return Edges.from_columns(MemoryStore(), space, "", pairs=pairs, weights=weights)
    return Edges.from_events(MemoryStore(), space, "", pairs, times, weights)


def build_graph(network, attributes=None, **columns):
    edges = build_edges(network, **columns)
    return build_feature_graph(edges, attributes, MemoryStore(), Workers(1), TaskBudget(), 0)


def compute_dense_baselines(network):
    """Return the matrices of common neighbors, RA and L3."""
    A = nx.to_numpy_array(network, sorted(network))
    inverse = 1 / np.maximum(A.sum(axis=1), 1)
    return A @ A, A * inverse @ A, A * inverse**0.5 @ (A * inverse**0.5) @ A
