"""Bytes that the stages read and allocate as the graph grows."""

import tracemalloc
import uuid
from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from fsspec import register_implementation
from fsspec.implementations.memory import MemoryFileSystem

from graphsep_spark.embedding.matrices.building import _iter_count_rows as iter_count_rows
from graphsep_spark.embedding.matrices.rows import iter_strided_rows, write_matrix
from graphsep_spark.embedding.matrices.walks import RandomWalk, write_transitions
from graphsep_spark.graph.build import build_graph, build_graph_from_edges
from graphsep_spark.graph.components import find_largest_component
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.adjacency import prepare_counter
from graphsep_spark.graphlets.orbits import count_orbits
from graphsep_spark.graphlets.pairs import write_pairs
from graphsep_spark.graphlets.planner import RowPlan
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import DirectoryStore, MemoryStore

ENGINE = Workers(1)


class MeteredFileSystem(MemoryFileSystem):
    """An in-memory object store that counts the bytes read from it."""

    protocol, bytes_sent = "metered", 0

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("metered://"))

    def cat_file(self, path, start=None, end=None, **options):
        content = super().cat_file(path, start, end, **options)
        MeteredFileSystem.bytes_sent += len(content)
        return content

    def get_file(self, rpath, lpath, **options):  # the read cache's download
        super().get_file(rpath, lpath, **options)
        MeteredFileSystem.bytes_sent += self.size(rpath)


register_implementation("metered", MeteredFileSystem, clobber=True)


def build_ring_edges(node_count):
    """Join each node to the two before and after it. Shuffled IDs scatter neighbors over shards."""
    ids = np.random.default_rng(0).permutation(node_count)
    return np.tile(ids, 2), np.concatenate([np.roll(ids, 1), np.roll(ids, 2)])


def build_walk(graph, store, budget, window):
    source = partial(iter_count_rows, prepare_counter(graph, ENGINE, [0], budget))
    steps = BlockMatrix(store, graph.cuts, graph.node_count)
    return RandomWalk(
        steps, write_transitions(steps, ENGINE, source, True, None)[1], window, 1, budget
    )


def measure_bytes_read(node_count):
    store, budget = DirectoryStore(f"metered://{uuid.uuid4().hex}"), TaskBudget(400_000, 4)
    edges = pa.table(list(build_ring_edges(node_count)), names=["src", "dst"])
    graph, bytes_by_stage = build_graph(edges, store.get_child("graph"), budget, Counter()), {}

    def measure_stage(name, stage, *arguments):
        initial_bytes = MeteredFileSystem.bytes_sent
        result = stage(*arguments)
        bytes_by_stage[name] = MeteredFileSystem.bytes_sent - initial_bytes
        return result

    measure_stage("components", find_largest_component, graph, ENGINE, store.get_child("work"))
    orbits = measure_stage("orbits", count_orbits, graph, ENGINE, store.get_child("orbits"), budget)
    assert orbits.totals[:3] == [2 * node_count, 3 * node_count, node_count]
    measure_stage(
        "orbit table", lambda: [orbits.build_shard_table(shard) for shard in graph.shards]
    )
    counter = measure_stage("triangles", prepare_counter, graph, ENGINE, [6], budget)
    matrix = BlockMatrix(store.get_child("matrix"), graph.cuts, node_count)
    measure_stage(
        "matrix", write_matrix, matrix, ENGINE, partial(iter_count_rows, counter), None, ""
    )
    plans = {2: RowPlan(np.full(node_count, 4), np.ones(node_count))}
    measure_stage("pairs", write_pairs, graph, ENGINE, plans, budget, 0, MemoryStore())
    walk = build_walk(graph, store.get_child("steps"), TaskBudget(8 * node_count), 1)
    rows = partial(iter_strided_rows, walk.iter_pruned_ratios, graph.node_count, 1)
    measure_stage("pruned walk", write_matrix, matrix, ENGINE, rows, None, "")
    store.clear()
    return bytes_by_stage


def test_object_store_reads_grow_linearly():
    """Task memory is fixed, so the numbers of shards and of batches both grow fourfold."""
    small, large = measure_bytes_read(1700), measure_bytes_read(6800)
    assert all(small.values())
    assert {stage for stage in small if large[stage] > 4.4 * small[stage]} == set()


@pytest.mark.parametrize("stage", ["adjacency", "pruned walk"])
def test_batch_allocates_no_per_node_array(stage):
    node_count, budget = 2_000_000, TaskBudget(500_000)
    graph = build_graph_from_edges(*build_ring_edges(node_count))
    if stage == "adjacency":
        counter = prepare_counter(graph, ENGINE, [6], TaskBudget())
        batches = iter_count_rows(replace(counter, budget=budget), slice(0, 20_000))
    else:
        walk = build_walk(graph, MemoryStore(), TaskBudget(), 10)
        batches = (
            rows for _, rows in replace(walk, budget=budget).iter_pruned_ratios(np.arange(400))
        )
    next(batches)
    tracemalloc.start()
    try:
        remaining_batch_count = sum(1 for _ in batches)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert remaining_batch_count > 10
    assert peak < node_count / 2
