"""Read the network of a prediction command, with the nodes that only have attributes."""

from dataclasses import replace
from typing import Any

from graphsep_spark.graph.layers import LayeredNetwork, read_networks
from graphsep_spark.graph.selection import GraphSelection
from graphsep_spark.io.nodes.features import find_unknown_ids
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from graphsep_spark.summary_records import SummaryEntries


def read_attributed_network(
    resources: Resources,
    source: Any,
    features: Any,
    file_settings: FileSettings,
    reading_settings: ReadingSettings,
    selection: GraphSelection | None = None,
) -> LayeredNetwork:
    """Read `source`. Ids that occur in `features` but in no edge become isolated nodes.

    The id column of `features` is identified by the network's ids, so the network is read a second
    time if there are such nodes.
    """
    network = read_networks(resources, source, file_settings, selection=selection)
    if features is None:
        return network
    if not len(extra_nodes := find_unknown_ids(features, network.graph.ids, reading_settings)):
        return network
    selection = replace(selection or GraphSelection(), extra_nodes=extra_nodes)
    network = read_networks(resources, source, file_settings, selection=selection)
    summary = SummaryEntries("graph", {"nodes_from_features": len(extra_nodes)})
    return replace(network, summary_records=(*network.summary_records, summary))
