"""Earliest arrival times from a source node."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from graphsep_spark.analyses.temporal.contacts import Contacts, TemporalNetwork
from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes.matching import find_indices, get_examples
from graphsep_spark.kernel import kernel
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.output import Output

ARRIVAL_ROW_BYTES = 100  # per row of the `arrivals` table


def write_arrivals(
    resources: Resources, output: Output, network: TemporalNetwork, source_ids: Sequence[str | int]
) -> None:
    """Write the table `arrivals` for the nodes in `source_ids`."""
    ids, workers = network.graph.ids, resources.workers
    names = list(dict.fromkeys(map(str, source_ids)))
    sources = find_indices(pa.array(names), ids)
    if (sources < 0).any():
        raise InputError(
            f"--sources has the node {names[sources.argmin()]!r}, which is in no contact. "
            f"Example ids: {get_examples(ids)}."
        )
    max_rows = len(sources) * len(ids)
    description = f"A table of up to {max_rows:,} arrivals"
    network.memory.require_bytes(max_rows * ARRIVAL_ROW_BYTES, description, "name fewer --sources")
    with resources.time_step("arrivals"):
        arrivals = workers.map(
            compute_earliest_arrivals, sources.tolist(), workers.broadcast_value(network.contacts)
        )
    reached, times = zip(*arrivals, strict=True)
    columns = {
        "source": ids.take(np.repeat(sources, list(map(len, reached)))),
        "node": ids.take(np.concatenate(reached)),
        "arrival": np.concatenate(times),
    }
    output.write_table("arrivals", pa.table(columns))


def compute_earliest_arrivals(source: int, contacts: Contacts) -> tuple[np.ndarray, np.ndarray]:
    """Return the other nodes that `source` reaches and their arrival times, in time order."""
    unreached = len(contacts.times)
    arrival_steps = np.full(contacts.node_count, unreached, np.int64)
    arrival_steps[source] = -1
    _propagate_arrivals(arrival_steps, contacts.src, contacts.dst, contacts.offsets, contacts.roots)
    reached = np.argsort(arrival_steps, kind="stable")[
        1 : np.count_nonzero(arrival_steps < unreached)
    ]
    return reached, contacts.times[arrival_steps[reached]]


@kernel
def _propagate_arrivals(
    arrival_steps: np.ndarray,
    src: np.ndarray,
    dst: np.ndarray,
    offsets: np.ndarray,
    roots: np.ndarray,
) -> None:
    """Update `arrival_steps`, the timestamp index at which each node is reached, in place."""
    chained = len(roots) > 0
    for step in range(len(offsets) - 1):
        for i in range(offsets[step], offsets[step + 1]):
            if min(arrival_steps[src[i]], arrival_steps[dst[i]]) < step:
                for node in (src[i], dst[i], roots[i] if chained else src[i]):
                    arrival_steps[node] = min(arrival_steps[node], step)
        if chained:
            for i in range(offsets[step], offsets[step + 1]):
                if arrival_steps[roots[i]] <= step:
                    for node in (src[i], dst[i]):
                        arrival_steps[node] = min(arrival_steps[node], step)
