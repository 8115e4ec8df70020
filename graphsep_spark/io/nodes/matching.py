"""Match the ids of a node table, such as labels or features, with those of the graph."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.exports import unescape_formulas
from graphsep_spark.io.tables import batch
from graphsep_spark.io.tables.batch import cast_to_string
from graphsep_spark.io.tables.table import Table

SIDES = ("left", "right")


def find_indices(values: Any, ids: pa.Array) -> np.ndarray:
    """Return the index of each value in `ids`, or -1.

    Values are compared as text, then after Unicode normalization and with `2.0` as `2`.
    """
    values, ids = cast_to_string(values), cast_to_string(ids)
    indices = pc.index_in(values, value_set=ids, skip_nulls=True)
    if indices.null_count:
        normalized = batch.normalize_unicode(batch.normalize_integral_floats(values))
        if (normalized_ids := batch.normalize_unicode(ids)) is not ids or normalized != values:
            indices = pc.coalesce(indices, pc.index_in(normalized, normalized_ids, skip_nulls=True))
    return batch.to_numpy(pc.fill_null(indices, -1), np.int32)


def unescape_ids(table: Table, ids: pa.Array) -> pa.Array:
    """Remove the apostrophes that the CSV exporter puts before text such as `@ana`."""
    return unescape_formulas(ids) if table.summary.get("separator") == "comma" else ids


def is_bipartite(node_ids: pa.Array) -> bool:
    return str(node_ids[0].as_py()).startswith(("left:", "right:"))


def strip_side_prefix(node_ids: pa.Array, side: str | None) -> pa.Array:
    """Remove the prefix `side:` from the ids that have it. `side` may be a pattern."""
    return pc.replace_substring_regex(node_ids, f"^({side}):(?s:(.*))", r"\2") if side else node_ids


def infer_side(ids: pa.Array, node_ids: pa.Array, side: str | None, flag: str) -> str | None:
    """Return the side of a bipartite graph that the unprefixed `ids` belong to, or None.

    Unless `side` is set, one side must contain clearly more of `ids`, or be nearly equal to them.
    """
    if not is_bipartite(node_ids):
        if side:
            raise InputError(f"a table of one side ({flag} {side}) requires --bipartite.")
        return None
    if side or (find_indices(ids := pc.unique(ids), node_ids) >= 0).any():
        return side
    side_sizes = np.array([batch.match_pattern(node_ids, f"^{name}:").sum() for name in SIDES])
    indices = [find_indices(ids, strip_side_prefix(node_ids, name)) for name in SIDES]
    match_counts = (np.array(indices) >= 0).sum(axis=1)
    is_equal = match_counts >= 0.95 * np.maximum(side_sizes, match_counts.max())
    for is_candidate in (match_counts > 0.9 * match_counts.max(), is_equal):
        if is_candidate.sum() == 1:
            return SIDES[is_candidate.argmax()]
    if match_counts.any():
        examples = get_examples(ids)
        raise InputError(f"ids such as {examples} occur on both sides. Pass {flag} left or right.")
    return None


def compute_match_fraction(texts: list[str], node_ids: pa.Array) -> float:
    """Return the fraction of the distinct non-empty `texts` that are in `node_ids`."""
    distinct = pc.unique(batch.normalize_integral_floats(pa.array({*texts} - {""}, pa.string())))
    is_match = pc.is_in(cast_to_string(node_ids), value_set=distinct)
    return min(pc.sum(is_match, min_count=0).as_py() / max(len(distinct), 1), 1)


def build_indicator_matrix(rows: Any, columns: Any, shape: tuple[int, int]) -> sparse.csr_array:
    """Build a Boolean matrix that is true at each (row, column) pair in which neither is -1."""
    is_valid = (rows >= 0) & (columns >= 0)
    entries = np.ones(is_valid.sum(), bool), (rows[is_valid], columns[is_valid])
    return sparse.csr_array(entries, shape)


def get_examples(values: Any) -> list[str]:
    texts = pc.unique(cast_to_string(batch.combine_chunks(values)[:1000])).drop_null()
    return [text[:60] for text in texts[:5].to_pylist()]


def build_id_mismatch_error(
    source_name: str, source_ids: Any, node_ids: pa.Array, hint: str = ""
) -> InputError:
    return InputError(
        f"{source_name} and the network have no id in common: it has {get_examples(source_ids)}, "
        f"and the network has {get_examples(node_ids)}. Use one type of id{hint}."
    )
