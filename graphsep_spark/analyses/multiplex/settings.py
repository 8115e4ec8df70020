"""Settings of `graphsep multiplex`."""

from dataclasses import dataclass
from typing import Literal

from graphsep_spark.settings.option import define_option

MAX_COUPLING = 1e15  # above this, node degrees are lost to float64 rounding


@dataclass(frozen=True, kw_only=True)
class MultiplexSettings:
    """Coupling, diffusion and spectral embedding options."""

    layer_graph: Literal["complete", "chain"] = define_option(
        "complete", "which layers are coupled: all, or each with the next in sorted order"
    )
    dx: float = define_option(
        1.0, "coupling between layers, for diffusion and the embedding", gt=0, le=MAX_COUPLING
    )
    dx_min: float = define_option(1e-3, "smallest coupling of the sweep", gt=0)
    dx_max: float = define_option(1e3, "largest coupling of the sweep", gt=0, le=MAX_COUPLING)
    dx_steps: int = define_option(
        25, "number of log-spaced couplings in the sweep", ge=2, le=10_000
    )
    start_state: str | None = define_option(
        None, "table of (layer, node, amount) to diffuse (default: 1 on the highest degree)"
    )
    diffusion_times: tuple[float, ...] = define_option(
        (0.0, 0.1, 0.3, 1.0, 3.0, 10.0), "times at which the diffusing state is written"
    )
    spectral_dim: int = define_option(8, "eigenvectors in the spectral embedding", ge=1)
