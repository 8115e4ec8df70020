"""The table `features`: orbit counts, attributes and aggregates, in their original units."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphsep_spark.embedding.attributes import NodeAttributes
from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.views import GDV_FEATURES
from graphsep_spark.linalg.scaling import invert_positive
from graphsep_spark.prediction.labels.aggregates import SELF
from graphsep_spark.prediction.labels.inputs import (
    PredictionInputs,
    add_attribute_inputs,
    add_vote_matrices,
    build_orbit_inputs,
    select_workers,
)
from graphsep_spark.storage.output import Output
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import SummaryEntries, SummaryRecord


def write_feature_table(
    embedder: Embedder, attributes: NodeAttributes | None, output: Output
) -> list[SummaryRecord]:
    """Compute and write the features. Each of several networks adds its own orbit counts."""
    inputs, records = build_orbit_inputs(embedder)
    orbit_inputs, names = [inputs], inputs.list_gdv_names()
    for network, network_embedder in embedder.split_layers().items():
        orbit_inputs.append(build_orbit_inputs(network_embedder)[0])
        names += [f"{network} {name}" for name in orbit_inputs[-1].list_gdv_names()]
    indices = []
    if attributes:
        inputs = add_vote_matrices(embedder, inputs, records)
        inputs = add_attribute_inputs(embedder, inputs, attributes, None, records)
        for index, column in enumerate(inputs.aggregates.columns if inputs.aggregates else ()):
            if column.source.kind != "segment" and not column.is_pagerank_term:
                indices.append(index)
                names.append(column.name)
    names, store = _to_identifiers(["node", *names]), output.register_table("features")
    writer = _FeatureWriter(inputs, orbit_inputs, attributes, indices, names, store)
    workers = select_workers(embedder.resources, inputs.space.node_count)
    workers.map(_write_block, inputs.space.spans, workers.broadcast_value(writer))
    entries = {"nodes": inputs.space.node_count, "columns": names[1:]}
    return [*records, SummaryEntries("feature_table", entries)]


@dataclass(frozen=True)
class _FeatureWriter:
    """What a task needs to write its block. `indices` select among the aggregates."""

    inputs: PredictionInputs
    orbit_inputs: list[PredictionInputs]
    attributes: NodeAttributes | None
    indices: list[int]
    names: list[str]
    store: Store


def _write_block(span: slice, writer: _FeatureWriter) -> None:
    parts = [inputs.space.views[GDV_FEATURES].read_rows(span) for inputs in writer.orbit_inputs]
    encoder, aggregates = writer.inputs.encoder, writer.inputs.aggregates
    if writer.attributes and encoder and aggregates:
        columns = [aggregates.columns[index] for index in writer.indices]
        sources = np.array([column.source_index for column in columns])
        mean, scale = (encoder.parameters[name][sources] for name in ("mean", "scale"))
        values = aggregates.read_rows(span, slice(None))[:, writer.indices]
        values = values * invert_positive(scale).astype(np.float32) + mean
        is_direct = np.array([column.aggregate == SELF for column in columns])
        encoded = encoder.encode_rows(writer.attributes.blocks.read_rows(span))
        values[:, is_direct] = encoded[:, sources[is_direct]]  # without the rounding of scaling
        parts.append(values)
    arrays = [writer.inputs.space.read_ids(span), *np.hstack(parts).T.copy()]
    writer.store.put_table("features", pa.table(arrays, writer.names), f"{span.start:010}")


def _to_identifiers(names: Iterable[str]) -> list[str]:
    """Return names of word characters that differ ignoring case, as Spark and Delta require."""
    identifiers: dict[str, str] = {}
    for name in names:
        identifier = stem = re.sub(r"\W+", "_", name).strip("_") or "attribute"
        suffix = 1
        while identifier.lower() in identifiers:
            identifier = f"{stem}_{(suffix := suffix + 1)}"
        identifiers[identifier.lower()] = identifier
    return list(identifiers.values())
