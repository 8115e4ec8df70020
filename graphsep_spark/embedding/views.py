"""Views: node vectors derived from stored factors, computed block by block."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.linalg.scaling import normalize_rows
from graphsep_spark.storage.store import Store

# "roots" emphasizes a node's weaker dimensions; "columns" uses P, which is sparser than E;
# "neighbours" averages out the noise of a sparse row.
VIEW_KINDS = ("rows", "roots", "columns", "neighbours")
# The square roots of `matrix @ E`, with the E of gpmi0, which saves factorizing `matrix`.
PRODUCT_VIEW = "product"


@dataclass(frozen=True)  # not a NamedTuple, which Dask would convert to a plain tuple
class ViewKey:
    """Identifies a view of one factorization, or of features that are not factorized."""

    representation: str
    dim: int | None = None  # None: use the dimension in the settings
    view: str = "rows"  # one of VIEW_KINDS, PRODUCT_VIEW, or "raw" for unnormalized rows
    network: str | None = None  # its name, if several networks are embedded


GDV_FEATURES = ViewKey("gdv-features")
NODE_FEATURES = ViewKey("node-features")
ViewWeights = dict[ViewKey, float]  # the views of an embedding, in column order


ScalingParameters = dict[str, np.ndarray]  # statistics of a view, estimated on the fitted graph


Transform = Literal["none", "unit", "roots"]  # "roots" also normalizes the rows


@dataclass(frozen=True)
class ComputedRows:
    """A dense matrix whose rows are computed on demand."""

    column_count: int
    read_rows: Callable[[slice], np.ndarray]


@dataclass(frozen=True)
class View:
    """Node vectors: the rows of `source`, optionally multiplied by `mixing` and normalized."""

    source: BlockMatrix | ComputedRows
    transform: Transform = "none"
    mixing: BlockMatrix | None = None  # S, if a node's vector is its row of E S
    scales: tuple[Store, tuple[str, ...]] | None = None  # store and keys of its scaling parameters

    @property
    def column_count(self) -> int:
        return (self.mixing or self.source).column_count

    def read_rows(self, span: slice, local_indices: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return the vectors of the nodes in `span`, or of those at `local_indices` in it."""
        rows: Any = self.source.read_rows(span)[local_indices]
        if self.mixing is not None:
            rows = rows @ self.mixing.read_all()
        if self.transform == "none":
            return rows
        return normalize_rows(np.sqrt(rows) if self.transform == "roots" else rows)


def normalize_view_weights(view_weights: Mapping[ViewKey, float]) -> ViewWeights:
    """Scale `view_weights` so that their squares sum to 1."""
    norm = float(np.linalg.norm(list(view_weights.values())))
    return {view_key: weight / norm for view_key, weight in view_weights.items()}
