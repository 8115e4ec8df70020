"""Settings of the ONMTF solver."""

from dataclasses import dataclass
from typing import Literal

from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class FactorizationSettings:
    """The solver, its stopping rule and its regularization."""

    solver: Literal["fast", "textbook"] = define_option(
        "fast", "ONMTF by coordinate descent, or by the textbook's multiplicative updates"
    )
    max_rounds: int = define_option(500, "maximum number of ONMTF iterations", ge=1)
    tolerance: float | None = define_option(
        None,
        "stop when two iterations reduce the error by less than this fraction; 0 disables it "
        "(default: 0.005 for the fast solver, 0 for the textbook's)",
        ge=0,
    )
    restarts: int = define_option(
        0, "extra ONMTF runs from perturbed starts; the lowest error is kept", ge=0
    )
    l1: float = define_option(0.0, "penalty on the sum of E S, which makes vectors sparser", ge=0)
    l2: float = define_option(0.0, "penalty on half the squared norm of E S", ge=0)
