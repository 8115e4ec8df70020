"""Seeded generators of benchmark inputs. Changing one invalidates its stored results."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

CLASS_COUNT, COMMUNITY_SIZE = 8, 16
ROWS_PER_PART = 2_000_000
CONTACTS_PER_CHUNK = 250_000


def write_labeled_graph(directory: Path, node_count: int) -> None:
    """Write a graph of just over 10 distinct edges per node, as `edges/` and `labels.parquet`.

    Four in ten edges stay within a community of 16 nodes of one class. The rest follow a power law
    of exponent 2.8, and seven in ten of those are redirected to stay within a class.
    """
    (directory / "edges").mkdir(parents=True)
    rng = np.random.default_rng(node_count)
    ids, row_count = rng.permutation(node_count), int(12.1 * node_count)
    for start in range(0, row_count, ROWS_PER_PART):
        size = min(ROWS_PER_PART, row_count - start)
        src, dst = (node_count * rng.random((2, size)) ** 2.2).astype(np.int64)
        dst = np.where(rng.random(size) < 0.7, dst - dst % CLASS_COUNT + src % CLASS_COUNT, dst)
        is_local, local_src = rng.random(size) < 0.48, rng.integers(0, node_count, size)
        local_dst = local_src - local_src % (CLASS_COUNT * COMMUNITY_SIZE) + local_src % CLASS_COUNT
        local_dst += CLASS_COUNT * rng.integers(0, COMMUNITY_SIZE, size)
        src = np.where(is_local, local_src, src)
        dst = np.where(is_local, local_dst, dst) % node_count
        table = pa.table([ids[src], ids[dst]], names=["src", "dst"])
        pq.write_table(table, directory / "edges" / f"part-{start:012}.parquet")
    labels = pa.table({"node": ids, "label": np.arange(node_count) % CLASS_COUNT})
    pq.write_table(labels, directory / "labels.parquet")


def write_contacts(path: Path, contact_count: int, node_count: int, timestamp_count: int) -> None:
    """Write unsorted contacts between uniformly random nodes, so nearly every pair is distinct."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        for start in range(0, contact_count, CONTACTS_PER_CHUNK):
            shape = min(CONTACTS_PER_CHUNK, contact_count - start), 3
            rows = rng.integers(0, [timestamp_count, node_count, node_count], shape)
            file.write("%d\t%d\t%d\n" * len(rows) % tuple(rows.ravel().tolist()))


def write_text_edges(path: Path, edge_count: int, prefix: str) -> None:
    """Write shuffled rows with skewed degrees, some duplicates, and a node per ten rows."""
    node_count = edge_count // 10
    uniform = np.random.default_rng(0).random((2, edge_count))
    src, offset = (node_count * uniform**2).astype(np.int64)
    endpoints = src, (src + 1 + offset % (node_count - 1)) % node_count
    ids = [pc.binary_join_element_wise(prefix, pa.array(v).cast("string"), "") for v in endpoints]
    options = csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    csv.write_csv(pa.table(ids, names=["a", "b"]), path, options)


def write_layers(path: Path, node_count: int) -> None:
    """Write a three-layer multiplex with power-law degrees and different hubs in each layer."""
    import networkx as nx

    rows = []
    for layer in range(3):
        edges = np.array(nx.powerlaw_cluster_graph(node_count, 2, 0.3, seed=layer).edges)
        ids = np.random.default_rng(layer).permutation(node_count)
        rows += [(layer, *endpoints) for endpoints in ids[edges]]
    write_rows(path, rows)


def generate_networkx_edges(name: str) -> np.ndarray:
    """Return the edges of `plc1m` or `small-world`."""
    import networkx as nx

    if name == "plc1m":
        return np.array(nx.powerlaw_cluster_graph(100_000, 10, 0.3, seed=1).edges)
    return np.array(nx.connected_watts_strogatz_graph(60_000, 14, 0.2, seed=1).edges)


def write_smoke_dataset(directory: Path) -> None:
    """Write a tiny data set with the files of a public one: four communities of 80 nodes."""
    import networkx as nx

    directory.mkdir()
    rng, nodes = np.random.default_rng(0), np.arange(320)
    edges = np.array(nx.planted_partition_graph(4, 80, 0.1, 0.01, seed=0).edges)
    tables = {
        "edges": edges,
        "labels": zip(nodes, nodes // 80, strict=True),
        "features": zip(nodes, nodes // 80 + rng.integers(3, size=320), strict=True),
        "split": zip(nodes, np.resize(["train", "val", "test"], 320), strict=True),
        "contacts": np.column_stack([rng.integers(100, size=len(edges)), edges]),
        "multiplex": np.column_stack([rng.integers(2, size=len(edges)), edges]),
    }
    for name, rows in tables.items():
        write_rows(directory / f"{name}.tsv.gz", rows)


def write_rows(path: Path, rows) -> None:
    """Write tab-separated rows without a header, compressed if `path` ends in .gz."""
    pd.DataFrame(rows).to_csv(path, sep="\t", header=False, index=False)
