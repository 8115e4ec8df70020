"""The run folder's tables of links, and the stored graph that `explain` reads back."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.special import expit

from graphsep_spark.graph.shared_arrays import SharedArray
from graphsep_spark.io.nodes.matching import strip_side_prefix
from graphsep_spark.io.tables.batch import cast_to_string, combine_chunks, try_cast
from graphsep_spark.prediction.links.attribute_vectors import AttributeVectors
from graphsep_spark.prediction.links.edges import Edges, PairSpace, unpack_pairs
from graphsep_spark.prediction.links.ranking import ScoredBatch
from graphsep_spark.storage.node_names import NodeNames
from graphsep_spark.storage.store import MemoryStore, Store, get_arrow, put_arrow

EDGE_COLUMNS = ("weights", "first_times", "last_times")  # optional list columns of `link_graph`


@dataclass(frozen=True)
class SharedIds:
    """Node ids that tasks read from `store`, once each."""

    store: Store

    @classmethod
    def from_array(cls, ids: pa.Array, store: Store) -> Self:
        put_arrow(store, "ids", pa.table({"node": ids}))
        return cls(store)

    def __reduce__(self) -> tuple:
        return SharedIds, (self.store,)

    @cached_property
    def values(self) -> pa.Array:
        return combine_chunks(get_arrow(self.store, "ids")["node"])


def build_links_table(columns: dict[str, pa.Array | np.ndarray], scores: np.ndarray) -> pa.Table:
    """Return `columns`, followed by `score` and `probability`."""
    scores = scores.astype(np.float64)
    return pa.table(columns | {"score": scores, "probability": expit(scores)})


def restore_types(texts: list[pa.Array], id_type: pa.DataType) -> list[pa.Array]:
    """Cast all of `texts` to `id_type` if that keeps every spelling, and else none of them."""
    typed = [cast for text in texts if (cast := try_cast(text, id_type)) is not None]
    return typed if [*map(cast_to_string, typed)] == texts else texts


@dataclass(frozen=True)
class NodeLinkWriter:
    """A callback of `Ranker` that writes each node's `count` best links to `node_links`.

    With `sides`, the plain ids of a bipartite network, it also writes `recommendations`.
    """

    output: Store
    count: int
    ids: SharedIds
    sides: tuple[SharedIds, ...]
    names: NodeNames

    @classmethod
    def from_ids(
        cls,
        ids: SharedIds,
        space: PairSpace,
        scratch: Store,
        output: Store,
        count: int,
        names: NodeNames,
    ) -> Self:
        sides = []
        if space.left_count:
            plain_ids = strip_side_prefix(ids.values, "left|right")
            for k, text in enumerate(
                (plain_ids[: space.left_count], plain_ids[space.left_count :])
            ):
                (side_ids,) = restore_types([text], pa.int64())
                sides.append(SharedIds.from_array(side_ids, scratch.get_child(str(k))))
        return cls(output, count, ids, tuple(sides), names)

    def __call__(self, batch: ScoredBatch) -> None:
        kept, ranks = batch.select_top_per_source(self.count, np.arange(len(batch.pairs)))
        sources, targets, scores = batch.sources[kept], batch.targets[kept], batch.scores[0, kept]
        ids, part = self.ids.values, f"{batch.first_row:010}"
        columns = {"src": ids.take(sources), "dst": ids.take(targets), "rank": ranks}
        links = self.names.add_columns(build_links_table(columns, scores))
        self.output.put_table("node_links", links, part)
        if self.sides:
            users, items = (side.values for side in self.sides)
            is_user = sources < len(users)
            columns = {
                "user": users.take(sources[is_user]),
                "item": items.take(targets[is_user] - len(users)),
                "rank": ranks[is_user],
            }
            table = build_links_table(columns, scores[is_user])
            for end, side in (("src", "user"), ("dst", "item")) if self.names.table else ():
                table = table.append_column(f"{side}_name", links[f"{end}_name"].filter(is_user))
            self.output.put_table("recommendations", table, part)


def write_graph_table(
    output: Store, edges: Edges, ids: SharedIds, attributes: AttributeVectors | None
) -> None:
    """Write `link_graph`: a row per node in id order, with the rows that its edges go to."""
    src, dst = unpack_pairs(edges.pairs)
    offsets = np.searchsorted(src, np.arange(edges.space.node_count + 1))
    columns = {"node": ids.values, "targets": _build_lists(offsets, dst.astype(np.int32))}
    for name in EDGE_COLUMNS:
        if (values := edges.get_column(name)) is not None:
            columns[name] = _build_lists(offsets, values)
    if attributes:
        vectors = attributes.vectors.values
        offsets = np.arange(len(vectors) + 1) * vectors.shape[1]
        columns["attributes"] = _build_lists(offsets, vectors.ravel())
    output.put_table("link_graph", pa.table(columns))


def _build_lists(offsets: np.ndarray, values: np.ndarray) -> pa.Array:
    return pa.LargeListArray.from_arrays(offsets, values)


def read_graph_table(
    table: pa.Table, space: PairSpace, excluded_pair: int
) -> tuple[Edges, AttributeVectors | None, bool]:
    """Return the edges other than `excluded_pair`, the attributes, and whether it was an edge."""
    lists = {name: combine_chunks(table[name]) for name in table.column_names[1:]}
    values = {name: column.flatten().to_numpy() for name, column in lists.items()}
    pairs = space.pack_pairs(lists["targets"].value_parent_indices().to_numpy(), values["targets"])
    is_kept, store, attributes = pairs != excluded_pair, MemoryStore(), None
    columns = {name: values[name][is_kept] for name in EDGE_COLUMNS if name in values}
    if "attributes" in values:
        vectors = values["attributes"].reshape(len(table), -1)
        attributes = AttributeVectors(SharedArray.from_values(store, "vectors", vectors))
    edges = Edges.from_columns(store, space, "", pairs=pairs[is_kept], **columns)
    return edges, attributes, not is_kept.all()
