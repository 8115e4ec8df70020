"""Select the node names of a run: from `--names`, from its inputs, or from stored results."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import GraphsepError
from graphsep_spark.io.nodes.names import has_embedded_names, read_names
from graphsep_spark.results.result import Result
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.storage.node_names import NODE_COLUMNS, NodeNames


def load_node_names(args: Any, ids: pa.Array, stored_names: NodeNames) -> NodeNames:
    """Return the names of `ids`. `--names` overrides `stored_names`, and those a GAF or BioGRID."""
    settings, names = args.select_settings(ReadingSettings), stored_names.get_names(ids)
    if settings.names is not None:
        names = read_names(settings.names, ids, settings)
    for source in (getattr(args, name, None) for name in ("graph", "labels")):
        if names.null_count == len(ids) and has_embedded_names(source):
            with suppress(GraphsepError):  # the file may use another type of id, or be too large
                embedded = read_names(source, ids, settings)
                if embedded.drop_null() != ids.filter(embedded.is_valid()):  # else ids are symbols
                    names = embedded
    return NodeNames(
        None if names.null_count == len(ids) else pa.table({"node": ids, "name": names})
    )


def load_result_names(args: Any, result: Result) -> NodeNames:
    """Return the stored names, or with `--names`, those of the nodes that `result` can explain."""
    if args.names is None:
        return NodeNames(result.table("names"))
    tables = {"reasons", "priority_reasons", "link_graph"} & {*result.tables}
    parts = (part for name in sorted(tables) for part in result.iter_parts(name))
    columns = [part[name] for part in parts for name in NODE_COLUMNS if name in part.column_names]
    ids = pa.chunked_array([pc.unique(column).cast(pa.string()) for column in columns], pa.string())
    return (
        load_node_names(args, pc.unique(ids).drop_null(), NodeNames()) if columns else NodeNames()
    )
