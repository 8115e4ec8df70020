"""Solve the diffusion equation `dx/dt = -L x` on a multiplex."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import ive

from graphsep_spark.analyses.multiplex.settings import MultiplexSettings
from graphsep_spark.analyses.multiplex.supra import NamedMultiplex
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.io.networks.role_tables import read_table
from graphsep_spark.io.nodes.matching import find_indices
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import ReadingSettings, TextSettings
from graphsep_spark.storage.output import Output
from graphsep_spark.structure.spectral import iter_chebyshev_terms
from graphsep_spark.summary_records import DroppedRows

MAX_SCALED_TIME = 1e9  # time x maximum degree; SciPy's Bessel functions fail just above


def write_diffusion(
    resources: Resources,
    output: Output,
    named_multiplex: NamedMultiplex,
    settings: MultiplexSettings,
    text_settings: TextSettings,
) -> DroppedRows:
    """Write the table `diffusion` and return the rows dropped from the start state."""
    supra_laplacian = named_multiplex.multiplex.build_supra_laplacian(settings.dx)
    times = settings.diffusion_times
    indices, amounts, dropped = [supra_laplacian.diagonal().argmax()], [1.0], {}
    if settings.start_state is not None:
        reading_settings = ReadingSettings(**vars(text_settings))
        table, notes = read_table(
            settings.start_state, ("layer", "node", "value"), reading_settings
        )
        layer = _resolve_column(table, "layer", named_multiplex.layer_names)
        node = _resolve_column(table, "node", named_multiplex.node_ids)
        indices, amounts = layer * len(named_multiplex.node_ids) + node, table["value"].to_numpy()
        dropped = notes["dropped"]
    with resources.time_step("diffusion"):
        states = solve_diffusion(
            supra_laplacian, np.bincount(indices, amounts, supra_laplacian.shape[0]), times
        )
    keys = {
        name: pa.chunked_array([key] * len(times), key.type)
        for name, key in named_multiplex.build_key_columns().items()
    }
    columns = (
        {"time": np.repeat(times, supra_laplacian.shape[0])} | keys | {"amount": states.ravel()}
    )
    output.write_table("diffusion", pa.table(columns))
    return DroppedRows(dropped, "start state")


def _resolve_column(table: pa.Table, column: str, valid_values: pa.Array) -> Any:
    """Return the indices of `table[column]` in `valid_values`, or raise InputError."""
    indices = find_indices(table[column], valid_values).astype(np.int64)
    if (indices < 0).any():
        missing = table[column][indices.argmin()].as_py()
        raise InputError(
            f"--start-state has the {column} {missing!r}, which is not in the network. "
            "Expected rows of (layer, node, amount)."
        )
    return indices


def solve_diffusion(
    laplacian: sparse.csr_array, initial_state: np.ndarray, times: Sequence[float]
) -> np.ndarray:
    """Return `exp(-t L) @ initial_state` to rounding error, with one row per time.

    The Chebyshev series needs about `sqrt(t |L|)` products, and a Taylor series `t |L|`, which
    is far more under strong coupling.
    """
    if not all(time >= 0 for time in times):
        raise InputError(f"--diffusion-times must be 0 or more, not {list(times)}.")
    radius = laplacian.diagonal().max() or 1.0  # the spectrum lies in [0, 2 * radius]
    scaled_times = radius * np.array(times, dtype=float)
    max_scaled_time = scaled_times.max(initial=0)
    if max_scaled_time > MAX_SCALED_TIME:
        raise TooLargeError(
            f"Time x maximum weighted degree is {max_scaled_time:.3g}, above the limit of "
            f"{MAX_SCALED_TIME:.0e}. Lower --diffusion-times or --dx."
        )
    shifted_operator = sparse.eye_array(len(initial_state), format="csr") - laplacian / radius
    states = np.zeros((len(scaled_times), len(initial_state)))
    orders = range(int(9 * np.sqrt(max_scaled_time)) + 20)  # later coefficients are below 1e-17
    for order, term in zip(
        orders, iter_chebyshev_terms(shifted_operator, initial_state), strict=False
    ):
        states += np.outer((2 if order else 1) * ive(order, scaled_times), term)
    return states
