"""`--as-of`: train on the labels that were known at a time, and test on later ones."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.evaluation.folds import Fold
from graphsep_spark.io.nodes.label_tables import open_label_table
from graphsep_spark.io.tables import columns
from graphsep_spark.io.tables.batch import cast_to_string, combine_chunks, nullify_missing
from graphsep_spark.io.tables.text import resolve_table_name
from graphsep_spark.io.tables.times import compare_to_cutoff, parse_times
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.summary_records import DroppedRows, SummaryEntries, SummaryRecord


@dataclass(frozen=True)
class TimeSplit:
    """The label rows that train or test, and the nodes that train."""

    table: pa.Table  # the selected rows, without their times
    settings: ReadingSettings  # reads `table`
    time_column: str
    is_known: np.ndarray  # per node: whether it had a label at the cutoff
    summary_records: list[SummaryRecord]

    def build_fold(self, is_labeled: np.ndarray) -> Fold:
        """Return the one fold, which trains on the known labels and tests on the later ones."""
        fold = Fold(
            *(np.flatnonzero(is_labeled & mask) for mask in (self.is_known, ~self.is_known))
        )
        if not (len(fold.train) and len(fold.test)):
            raise InputError(
                f"--as-of leaves {len(fold.train):,} nodes to train on and {len(fold.test):,} to"
                " test on. Only nodes whose first label is later than --as-of are tested."
            )
        return fold


def split_labels_by_time(
    source: Any, node_ids: pa.Array, settings: ReadingSettings, as_of: Any
) -> TimeSplit:
    """Select the label rows known at `as_of`, and the later rows of the other nodes.

    A table with at most one row per node and time is a history of states. Then a node trains with
    its last state up to `as_of`, or is tested on its first state after it.
    """
    node_table = open_label_table(resolve_table_name(source), combine_chunks(node_ids), settings)
    table, names, dropped = node_table.table, node_table.table.column_names, Counter[str]()
    time_index = columns.find_role_column(names, "time", [node_table.id_column])
    if time_index is None:
        raise table.build_error(
            f"has the columns {columns.format_values(names)}, and --as-of requires one named time"
            " or date, with the time at which each label became known."
        )
    rows = node_table.read_rows({str(k): k for k in range(len(names))}, dropped)
    time_texts = nullify_missing(cast_to_string(rows[str(time_index)]))
    rows = rows.drop_rows(time_texts.is_null(), dropped, "no time")
    nodes, times = rows["node"].to_numpy(), parse_times(rows[str(time_index)], settings)
    is_past = compare_to_cutoff(times, as_of, settings)
    is_known = np.bincount(nodes[is_past], minlength=len(node_ids)) > 0
    is_selected = is_past | ~is_known[nodes]
    dropped["later label of a training node"] = int((~is_selected).sum())
    arrays = (rows[str(k)] for k in range(len(names)))
    cells = [cast_to_string(array) for array in arrays if not pa.types.is_nested(array.type)]
    texts = pc.binary_join_element_wise(*cells, "\t", null_handling="replace")
    row_codes = combine_chunks(texts).dictionary_encode().indices.to_numpy()
    is_superseded = _find_superseded_rows(nodes, times, is_past, row_codes) & is_selected
    dropped["superseded by a label closer to --as-of"] = int(is_superseded.sum())

    selected_columns = {name: rows[str(k)] for k, name in enumerate(names) if k != time_index}
    selected = pa.table(selected_columns).filter(pa.array(is_selected & ~is_superseded))
    label_columns = settings.label_columns and tuple(
        names[columns.find_column(names, choice, table.source_name)]
        for choice in settings.label_columns
    )
    summary = {"time": str(as_of), "label_time_column": names[time_index]}
    return TimeSplit(
        selected,
        replace(settings, label_columns=label_columns, label_side=cast(Any, node_table.side)),
        names[time_index],
        is_known,
        [SummaryEntries("as_of", summary), DroppedRows(dropped, "label")],
    )


def _find_superseded_rows(
    nodes: np.ndarray, times: np.ndarray, is_past: np.ndarray, row_codes: np.ndarray
) -> np.ndarray:
    """Mark a history's rows that are not their node's last past or first future row.

    Equal rows have equal `row_codes`. Different rows of one node and time are terms, not a history.
    """
    order = np.lexsort((times, nodes))
    is_same_node = nodes[order[1:]] == nodes[order[:-1]]
    is_superseded = np.zeros(len(nodes), bool)
    is_tied = is_same_node & (times[order[1:]] == times[order[:-1]])
    if not (is_tied & (row_codes[order[1:]] != row_codes[order[:-1]])).any():
        is_superseded[order[:-1]] = is_same_node & is_past[order[1:]]
        is_superseded[order[1:]] |= is_same_node & ~is_past[order[:-1]]
    return is_superseded
