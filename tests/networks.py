"""Small test networks, and conversions of result tables to arrays."""

import networkx as nx
import numpy as np
import pandas as pd

from graphsep_spark.graphlets.orbits import ORBIT_COLUMNS


def generate_communities(group_size=60, group_count=3, seed=0):
    """Generate a connected network with hubs and triangles, and each node's group label."""
    parts = [
        nx.powerlaw_cluster_graph(group_size, 3, 0.5, seed=seed + i) for i in range(group_count)
    ]
    network = nx.disjoint_union_all(parts)
    network.add_edges_from(nx.gnm_random_graph(len(network), group_size, seed=seed).edges)
    return network, {node: f"group{node // group_size}" for node in network}


def write_rows(path, rows):
    path.write_text("".join(f"{a}\t{b}\n" for a, b in rows))
    return str(path)


def to_orbit_array(frame):
    """Return the counts of an orbits table, sorted by integer ID."""
    return frame.set_index(frame["node"].astype(int)).sort_index()[ORBIT_COLUMNS].to_numpy()


def to_pair_matrices(frame, node_count):
    """Return the pair table as nine dense matrices. A duplicated pair has twice its count."""
    matrices = np.zeros((9, node_count, node_count), frame["count"].dtype)
    np.add.at(
        matrices, (frame.graphlet, frame.src.astype(int), frame.dst.astype(int)), frame["count"]
    )
    return matrices + matrices.transpose(0, 2, 1)


def read_embedding_vectors(run_directory):
    frame = pd.read_parquet(f"{run_directory}/embedding.parquet").sort_values("node")
    return np.stack(frame["vector"])
