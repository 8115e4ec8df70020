"""Helpers that wrap arrays as `RowBlocks` and embedding spaces."""

import numpy as np
import pyarrow as pa

from graphsep_spark.embedding.space import EmbeddingSpace
from graphsep_spark.embedding.views import View, ViewKey
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore


def make_row_blocks(array, workers=None):
    return RowBlocks.from_function(workers or Workers(2), array.shape, array.__getitem__)


def make_space(vectors, block_count=1):
    stored = BlockMatrix.from_array(vectors, MemoryStore(), block_count)
    return EmbeddingSpace(
        stored.boundaries,
        pa.array(np.arange(len(vectors))).__getitem__,
        {ViewKey("x"): View(stored)},
    )
