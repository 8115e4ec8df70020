"""The structural columns of the ridge regressions: embedding vectors and orbit counts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from graphsep_spark.embedding.matrices.representations import REPRESENTATIONS_BY_NAME
from graphsep_spark.embedding.space import ViewSample
from graphsep_spark.embedding.views import GDV_FEATURES, NODE_FEATURES, ViewKey
from graphsep_spark.graphlets.catalog import ORBIT_COUNT
from graphsep_spark.linalg.scaling import Standardizer

EMBEDDING, DEGREE, ORBITS, FEATURES = "embedding", "degree", "graphlet degrees", "node features"
HINGE_QUANTILES = (1 / 3, 2 / 3)
GROUP_VARIANCES = {EMBEDDING: 0.5, FEATURES: 0.25, ORBITS: 1.0}  # of all its columns together


@dataclass(frozen=True)
class StructuralBasis:
    """Standardized columns of the views, followed by hinges of the log orbit counts."""

    view_keys: list[ViewKey]
    hinged_columns: np.ndarray
    knots: np.ndarray
    groups: np.ndarray  # of each column
    orbits: np.ndarray  # of a column that is the node's own count of an orbit; otherwise -1
    needs_graphlets: np.ndarray  # whether a column depends on a graphlet larger than the edge
    standardizer: Standardizer | None = None

    @classmethod
    def fit(cls, sample: ViewSample, gdv_orbits: tuple[int, ...], directed: bool) -> Self:
        """Fit the knots and the scales to the views of some nodes."""
        descriptions = [
            description
            for view_key, rows in sample.items()
            for description in _describe_columns(view_key, rows.shape[1], gdv_orbits, directed)
        ]
        groups, orbits, is_direct, needs_graphlets = map(np.array, zip(*descriptions, strict=True))
        hinged = np.flatnonzero((orbits >= 0) & (orbits < ORBIT_COUNT))
        knots = np.quantile(np.hstack([*sample.values()])[:, hinged], HINGE_QUANTILES, axis=0)
        sources = np.r_[np.arange(len(groups)), np.tile(hinged, len(HINGE_QUANTILES))]
        orbits = np.r_[np.where(is_direct, orbits, -1), np.full(knots.size, -1)]
        basis = cls(
            [*sample], hinged, knots.astype("f4"), groups[sources], orbits, needs_graphlets[sources]
        )
        standardizer = Standardizer.from_array(basis.transform(sample))
        variance_groups = np.where(basis.groups == DEGREE, ORBITS, basis.groups)
        for group, variance in GROUP_VARIANCES.items():
            mask = (variance_groups == group) & (standardizer.scale > 0)
            standardizer.scale[mask] *= np.sqrt(variance / max(mask.sum(), 1))
        return replace(basis, standardizer=standardizer)

    def transform(self, sample: Mapping[ViewKey, np.ndarray]) -> np.ndarray:
        """Return the float32 columns of the nodes in `sample`."""
        views = [sample[view_key] for view_key in self.view_keys]
        width = len(self.groups) - self.knots.size
        columns = np.empty((len(views[0]), len(self.groups)), np.float32)
        np.concatenate(views, axis=1, out=columns[:, :width])
        hinges = np.maximum(columns[:, None, self.hinged_columns] - self.knots, 0)
        columns[:, width:] = hinges.reshape(len(columns), self.knots.size)
        return self.standardizer.transform(columns, columns) if self.standardizer else columns


def _describe_columns(
    view_key: ViewKey, width: int, gdv_orbits: tuple[int, ...], directed: bool
) -> list[tuple[str, int, bool, bool]]:
    """Return each column's group, its orbit, whether it is no mean, and if it needs graphlets."""
    if view_key == GDV_FEATURES:  # the node's orbits, their one- and two-hop means, edge features
        columns = [
            (ORBITS if orbit else DEGREE, orbit, hop_count == 0, orbit > 0)
            for hop_count in range(3)
            for orbit in gdv_orbits
        ]
        edge_feature = ORBITS if directed else DEGREE, -1, False, directed
        return columns + [edge_feature] * (width - len(columns))
    if view_key == NODE_FEATURES:
        return [(FEATURES, -1, False, False)] * width
    representation = REPRESENTATIONS_BY_NAME.get(view_key.representation)
    return [(EMBEDDING, -1, False, representation is None or representation.graphlet != 0)] * width
