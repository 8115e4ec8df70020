"""Export orbit counts and graphlet totals as text files from the driver, one shard at a time."""

import numpy as np
import pyarrow as pa

from graphsep_spark.graphlets.catalog import get_graphlets
from graphsep_spark.graphlets.orbits import Orbits
from graphsep_spark.io.exports import encode_spreadsheet_csv, iter_csv_chunks, iter_word2vec_text
from graphsep_spark.storage.output import Output


def export_orbits(
    output: Output,
    orbits: Orbits,
    triads: dict[str, int],
    formats: tuple[str, ...],
    extra_total_columns: dict[str, list],
) -> None:
    """Write the files of each of `formats`. In graphlets.csv, `triads` follow the graphlets."""
    graph = orbits.graph
    if "csv" in formats:
        names = [graphlet.name for graphlet in get_graphlets(orbits.graphlet_size)]
        totals: dict[str, list] = {
            "graphlet": [*range(len(names)), *[None] * len(triads)],
            "name": [*names, *triads],
            "copies": list(map(str, [*orbits.totals, *triads.values()])),  # may exceed 64 bits
        }
        if orbits.standard_errors:
            totals["standard_error"] = orbits.standard_errors + [0.0] * len(triads)
        output.write_file(
            "graphlets.csv", [encode_spreadsheet_csv(pa.table(totals | extra_total_columns))]
        )
        output.write_file(
            "orbits.csv", iter_csv_chunks(map(orbits.build_shard_table, graph.shards), graph.ids)
        )
    if "word2vec" in formats:
        log_gdv_blocks = (
            (graph.read_shard_ids(shard), np.log1p(orbits.read_shard_gdv(shard)))
            for shard in graph.shards
        )
        output.write_file("orbits.txt", iter_word2vec_text(graph.ids, log_gdv_blocks))
