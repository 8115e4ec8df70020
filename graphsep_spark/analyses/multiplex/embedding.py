"""The spectral embedding of a multiplex."""

import pyarrow as pa

from graphsep_spark.analyses.multiplex.eigensolver import compute_spectral_embedding
from graphsep_spark.analyses.multiplex.supra import NamedMultiplex
from graphsep_spark.io.exports import to_vector_column
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.storage.output import Output


def write_spectral_embedding(
    resources: Resources,
    output: Output,
    named_multiplex: NamedMultiplex,
    dx: float,
    dim: int,
    seed: int,
) -> None:
    """Write a vector per (layer, node), and each node's mean vector over the layers."""
    supra_laplacian = named_multiplex.multiplex.build_supra_laplacian(dx)
    node_count = len(named_multiplex.node_ids)
    with resources.time_step("spectral embedding"):
        vectors = compute_spectral_embedding(
            supra_laplacian, min(dim, supra_laplacian.shape[0] - 1), seed
        )
    output.write_table(
        "supra_embedding",
        pa.table(named_multiplex.build_key_columns() | {"vector": to_vector_column(vectors)}),
    )
    means = to_vector_column(
        vectors.reshape(len(named_multiplex.layer_names), node_count, -1).mean(axis=0)
    )
    output.write_table(
        "multiplex_embedding", pa.table({"node": named_multiplex.node_ids, "vector": means})
    )
