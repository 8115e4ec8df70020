"""Consume an edge source as an engine would."""

import pickle
from collections import Counter
from dataclasses import dataclass

from graphsep_spark.io.networks.edges import open_edges
from graphsep_spark.settings.reading import ReadingSettings


@dataclass
class ParsedEdges:
    """The edges, nodes and diagnostics of one input."""

    edges: list
    nodes: set
    summary: dict
    dropped: dict
    partition_count: int

    @property
    def simple_edges(self):
        return {frozenset(edge[:2]) for edge in self.edges if edge[0] != edge[1]}


def read_edges(source, weights=False, **settings):
    edge_source = open_edges(source, ReadingSettings(**settings), weights)
    dropped, rows = Counter(), []
    for partition in edge_source.partitions:
        for batch in pickle.loads(pickle.dumps(partition))(dropped):
            assert batch.schema.names == ["src", "dst", "weight"][: 2 + weights]
            assert batch.schema.types[:2] == [edge_source.id_type] * 2
            rows += zip(*batch.to_pydict().values(), strict=True)
    nodes = {node for row in rows for node in row[:2]} - {None}
    edges = [row for row in rows if row[1] is not None]
    return ParsedEdges(
        edges, nodes, edge_source.summary, dict(dropped), len(edge_source.partitions)
    )


def read_features(source, node_ids, settings, labels=None):
    """Return the gathered feature matrix and the reader's summary."""
    from graphsep_spark.io.nodes.features import open_features  # edge tests check their imports

    features = open_features(source, node_ids, settings, labels)
    return gather_matrix(features), features.summary


def gather_matrix(features):
    """Return one row per graph node, which is zero if the feature table lacks the node."""
    import numpy as np

    from graphsep_spark.io.nodes.feature_profile import add_rows

    nodes, matrices = zip(*features.map_blocks(lambda nodes, matrix: (nodes, matrix)), strict=True)
    return add_rows(np.concatenate(nodes), matrices, len(features.nodes.node_ids))
