"""Settings of `graphsep gcn`."""

from dataclasses import dataclass
from typing import Literal

from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class GcnSettings:
    """Architecture and training options of the GCN."""

    propagate: str = define_option(
        "adjacency", "matrix to propagate over, such as graphlet2 or gpmi1"
    )
    gcn_input: tuple[Literal["features", "identity", "gdv", "embedding"], ...] = define_option(
        (), "input features (default: --features if given, else identity)"
    )
    chebyshev_order: int | None = define_option(
        None, "use Chebyshev filters of this order (default: the renormalised first order)", ge=1
    )
    inductive: bool = define_option(False, "remove the test nodes from the graph while training")
    hidden: int = define_option(64, "width of the hidden layer", ge=1)
    dropout: float = define_option(0.5, "dropout rate on each layer's input", ge=0, lt=1)
    learning_rate: float = define_option(0.01, "step size of Adam", gt=0)
    weight_decay: float = define_option(5e-4, "L2 penalty on the first layer's weights", ge=0)
    epochs: int = define_option(300, "maximum number of training epochs", ge=1)
    patience: int = define_option(
        30, "epochs without a lower validation loss before stopping", ge=1
    )
    gcn_runs: int = define_option(1, "number of models, trained from consecutive seeds", ge=1)
    smoothing_steps: int = define_option(
        32, "propagation steps of the over-smoothing diagnostic", ge=1
    )
