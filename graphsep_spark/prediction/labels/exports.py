"""The predictions as CSV files, and the review queue of a binary task."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.io.exports import MAX_SPREADSHEET_ROWS, iter_csv_chunks
from graphsep_spark.storage.output import Output

TEXT_COLUMNS = ("node", "node_name", "label", "name")


def write_scores(output: Output, parts: Iterable[pa.Table]) -> None:
    """Write the table `scores` and its CSV file, highest probability first."""
    table = pa.concat_tables(parts).sort_by([("probability", "descending")])
    output.write_table("scores", table)
    _write_csv(output, "scores", output.names.add_columns(table))


def export_predictions(output: Output, rank_count: int, scored_count: int) -> int:
    """Write `predictions.csv` and `ranked.csv`, and return the ranks that the latter holds.

    It holds as many of `rank_count` as a spreadsheet has rows for, and is omitted if that is none.
    """
    if not output.directory_url:
        return 0
    store, rank_count = output.store, min(rank_count, MAX_SPREADSHEET_ROWS // scored_count)
    parts = (store.get_part("predictions", part) for part in store.list_parts("predictions"))
    if scored_count > MAX_SPREADSHEET_ROWS:  # streamed in block order, to bound the memory
        output.write_file("predictions.csv", iter_csv_chunks(parts))
    else:
        _write_csv(output, "predictions", _sort_by_node(pa.concat_tables(parts)))
    if rank_count:
        parts = (store.get_part("ranked", part) for part in store.list_parts("ranked"))
        ranked = pa.concat_tables(part.filter(pc.field("rank") <= rank_count) for part in parts)
        _write_csv(output, "ranked", _sort_by_node(ranked))
    return rank_count


def _sort_by_node(table: pa.Table) -> pa.Table:
    """Sort stably by id. The trailing digits of a text id compare as a number."""
    keys = {"id": table["node"]}
    if pa.types.is_string(table["node"].type) or pa.types.is_large_string(table["node"].type):
        prefixes = pc.utf8_rtrim(table["node"], "0123456789")
        keys = {"prefix": prefixes, "length": pc.binary_length(table["node"])} | keys
    return table.take(pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys]))


def _write_csv(output: Output, name: str, table: pa.Table) -> None:
    texts = [table[name] for name in TEXT_COLUMNS if name in table.column_names]
    output.write_file(f"{name}.csv", iter_csv_chunks([table], *(t.combine_chunks() for t in texts)))
