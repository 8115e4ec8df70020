"""The embedding of several networks over the same nodes: each network's views side by side."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from graphsep_spark.embedding.embedder import Embedding
from graphsep_spark.embedding.views import ComputedRows, View, ViewWeights, normalize_view_weights
from graphsep_spark.graph.graph import Graph
from graphsep_spark.summary_records import SummaryRecord


def _read_layer_rows(view: View, layer: Graph, span: slice) -> np.ndarray:
    """Return the rows of `view`, with zeros for the nodes that have no edge in `layer`."""
    return view.read_rows(span) * (layer.degrees[span, None] > 0)


def concatenate_layers(
    layers: Mapping[str, Graph], embeddings: Mapping[str, tuple[Embedding, ViewWeights]]
) -> tuple[Embedding, ViewWeights]:
    """Combine the `embeddings` of `layers`, with the same total weight for each network.

    Factorizations are named `networkN-MATRIX`, because their names become file names.
    """
    views, view_weights, factors = {}, {}, {}
    records: list[SummaryRecord] = []
    for number, (name, (embedding, layer_weights)) in enumerate(embeddings.items(), 1):
        records += embedding.summary_records
        for layer_key, weight in normalize_view_weights(layer_weights).items():
            view_key = replace(layer_key, network=name)
            view = embedding.space.views[layer_key]
            read_rows = partial(_read_layer_rows, view, layers[name])
            views[view_key] = View(ComputedRows(view.column_count, read_rows))
            view_weights[view_key] = weight
            if factorization := embedding.factors.get(layer_key):
                unique_name = f"network{number}-{factorization.name}"
                factors[view_key] = replace(factorization, name=unique_name)
    return Embedding(replace(embedding.space, views=views), factors, records), view_weights
