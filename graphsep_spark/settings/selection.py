"""Settings of the supervised selection and fusion of representations."""

from dataclasses import dataclass
from typing import Literal

from graphsep_spark.settings.option import define_option


@dataclass(frozen=True, kw_only=True)
class SelectionSettings:
    """The selection method, its candidates and the baselines."""

    selection: Literal["fuse", "homophily", "grid"] = define_option(
        "fuse",
        "supervised selection: fuse the views that improve validation, take the most homophilic "
        "matrix, or validate every representation at every one of --grid-dims",
    )
    candidates: tuple[str, ...] | None = define_option(
        None, "the representations to measure and choose from (default: all within the work limit)"
    )
    shortlist: int = define_option(7, "representations that each fold considers for fusion", ge=1)
    max_parts: int = define_option(
        6, "maximum number of fused views, including the GDV features", ge=1
    )
    grid_dims: tuple[int, ...] = define_option((32, 64, 128, 256), "dimensions of --selection grid")
    baselines: tuple[str, ...] = define_option(
        (), "also score these in the same folds: adjacency, line, deepwalk, eigenmaps"
    )
