"""Loading of external node vectors into an embedding space, batch by batch."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

import pyarrow as pa

from graphsep_spark.embedding.space import FUSED_VIEW, EmbeddingSpace
from graphsep_spark.embedding.views import View
from graphsep_spark.io.nodes.vectors import iter_vector_batches
from graphsep_spark.linalg.blocks import BlockMatrix, iter_overlaps
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import DroppedRows


def read_space(
    sources: Iterable[Any], settings: ReadingSettings, store: Store
) -> tuple[EmbeddingSpace, DroppedRows]:
    """Return a space whose only view, `FUSED_VIEW`, holds the rows of `sources` in order."""
    boundaries, column_count, dropped = [0], 0, Counter[str]()
    for source in sources:
        for ids, vectors in iter_vector_batches(source, settings, dropped):
            if len(ids):
                block_index, column_count = len(boundaries) - 1, vectors.shape[1]
                store.put_table(f"ids{block_index}", pa.table({"node": ids}))
                BlockMatrix(store, (), column_count).write_block(block_index, vectors)
                boundaries.append(boundaries[-1] + len(ids))
    view = View(BlockMatrix(store, tuple(boundaries), column_count))
    space = EmbeddingSpace(
        tuple(boundaries), partial(_read_ids, store, tuple(boundaries)), {FUSED_VIEW: view}
    )
    return space, DroppedRows(dropped, "embedding")


def _read_ids(store: Store, boundaries: tuple[int, ...], span: slice) -> pa.Array:
    columns = (
        store.get_table(f"ids{block_index}")["node"][local_span]
        for block_index, local_span in iter_overlaps(boundaries, span)
    )
    return pa.concat_arrays([chunk for column in columns for chunk in column.chunks])
