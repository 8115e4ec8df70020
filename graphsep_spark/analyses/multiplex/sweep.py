"""Compute lambda_2 of the supra-Laplacian over a range of couplings."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from graphsep_spark.analyses.multiplex.eigensolver import compute_lambda_2
from graphsep_spark.analyses.multiplex.settings import MultiplexSettings
from graphsep_spark.analyses.multiplex.supra import Multiplex, NamedMultiplex, build_laplacian
from graphsep_spark.errors import InputError
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.output import Output
from graphsep_spark.summary_records import SummaryFields

SUPERDIFFUSION_TOLERANCE = 1e-6  # a smaller relative increase is attributed to rounding


@dataclass(frozen=True)
class CouplingSweep:
    """lambda_2 per coupling and its two upper bounds. Connected layers attain the weak one."""

    dx: np.ndarray
    lambda_2: np.ndarray
    layer_lambda_2: np.ndarray  # of each layer alone
    weak_limit: np.ndarray  # dx times lambda_2 of the layer graph; NaN with a single layer
    strong_limit: float  # lambda_2 of the layers' mean Laplacian

    @property
    def superdiffusive(self) -> np.ndarray:
        """At each coupling, whether the multiplex mixes faster than every layer alone."""
        # Rounding error grows with the coupling, and can lift lambda_2 over its bound.
        bounded = np.minimum(self.lambda_2, self.strong_limit)
        return bounded > self.layer_lambda_2.max() * (1 + SUPERDIFFUSION_TOLERANCE)


@dataclass(frozen=True)
class MultiplexSummary(SummaryFields):
    """lambda_2 at the requested coupling, its limits, and the onset of superdiffusion."""

    section = "multiplex"
    layers: int
    dx: float
    lambda_2: float
    strong_limit: float
    best_layer_lambda_2: float
    superdiffusive: bool
    superdiffusive_from: float | None
    disconnected_layers: int


def build_couplings(settings: MultiplexSettings) -> np.ndarray:
    """Return the sweep's couplings together with `settings.dx`, in ascending order."""
    if settings.dx_min >= settings.dx_max:
        raise InputError(
            f"--dx-min ({settings.dx_min:g}) must be below --dx-max ({settings.dx_max:g})."
        )
    couplings = np.geomspace(settings.dx_min, settings.dx_max, settings.dx_steps)
    return np.union1d(couplings[~np.isclose(couplings, settings.dx, atol=0)], [settings.dx])


def write_sweep(
    resources: Resources,
    output: Output,
    named_multiplex: NamedMultiplex,
    couplings: np.ndarray,
    dx: float,
    seed: int,
) -> MultiplexSummary:
    """Write the tables `coupling_sweep` and `layers`, and return the summary at `dx`."""
    with resources.time_step("sweep"):
        sweep = sweep_coupling(named_multiplex.multiplex, couplings, resources.workers, seed)
    sweep_columns = {
        "dx": couplings,
        "lambda_2": sweep.lambda_2,
        "weak_limit": sweep.weak_limit,
        "strong_limit": np.full(len(couplings), sweep.strong_limit),
        "superdiffusive": sweep.superdiffusive,
    }
    output.write_table("coupling_sweep", pa.table(sweep_columns))
    matrices, dx_index = named_multiplex.multiplex.layers, np.searchsorted(couplings, dx)
    layer_columns = {
        "layer": named_multiplex.layer_names,
        "nodes_with_edges": [np.count_nonzero(np.diff(matrix.indptr)) for matrix in matrices],
        "edges": [matrix.nnz // 2 for matrix in matrices],
        "lambda_2": sweep.layer_lambda_2,
    }
    output.write_table("layers", pa.table(layer_columns))
    return MultiplexSummary(
        layers=len(matrices),
        dx=dx,
        lambda_2=sweep.lambda_2[dx_index],
        strong_limit=sweep.strong_limit,
        best_layer_lambda_2=sweep.layer_lambda_2.max(),
        superdiffusive=sweep.superdiffusive[dx_index],
        superdiffusive_from=min(couplings[sweep.superdiffusive], default=None),
        disconnected_layers=int(np.count_nonzero(sweep.layer_lambda_2 == 0)),
    )


def sweep_coupling(
    multiplex: Multiplex, dx: np.ndarray, workers: Workers, seed: int
) -> CouplingSweep:
    """Compute lambda_2 with one task per coupling, per layer and per limit."""
    values = workers.map(
        _compute_supra_lambda_2,
        dx.tolist(),
        workers.broadcast_value(multiplex),
        seed,
        label="couplings",
    )
    graphs = multiplex.layer_graph, sum(multiplex.layers[1:], multiplex.layers[0])
    matrices = [build_laplacian(adjacency) for adjacency in (*graphs, *multiplex.layers)]
    layer_graph_lambda_2, sum_lambda_2, *layer_lambda_2 = workers.map(
        compute_lambda_2, matrices, seed
    )
    return CouplingSweep(
        dx,
        np.array(values),
        np.array(layer_lambda_2),
        (layer_graph_lambda_2 or np.nan) * dx,
        sum_lambda_2 / len(layer_lambda_2),
    )


def _compute_supra_lambda_2(dx: float, multiplex: Multiplex, seed: int) -> float:
    return compute_lambda_2(multiplex.build_supra_laplacian(dx), seed)
