"""The embedding as a scikit-learn transformer."""

import os
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from graphsep_spark.embedding.tables import to_matrix
from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes.matching import find_indices
from graphsep_spark.pipeline.embed import EmbedArguments
from graphsep_spark.pipeline.embed.execution import embed
from graphsep_spark.pipeline.support.arguments import get_setting_fields
from graphsep_spark.pipeline.support.previous_run import get_embedding_settings, open_embedding_run
from graphsep_spark.pipeline.support.validation import build_arguments
from graphsep_spark.pipeline.update.execution import update_vectors
from graphsep_spark.results.result import Result
from graphsep_spark.results.saving import copy_result, save_result
from graphsep_spark.storage.store import MemoryStore
from graphsep_spark.summary_records import to_json_value


class GraphletEmbedding(TransformerMixin, BaseEstimator):
    """Unsupervised node embedding, so a Pipeline can be cross-validated without label leakage.

    Given `graph`, the samples `X` are node ids. Without it, `X` is the graph itself and the rows
    are its nodes in order of id. With `all_components=False`, nodes outside the
    largest component get zeros. `settings` takes any other setting, by name.

    To project a changed graph and its new nodes into the fitted space, pass it to `transform`, or
    as `graph` to `set_params`. `save` writes a run folder, and `load` reads one.

    After `fit`, `embedding_[i]` is the vector of `nodes_[i]`, and `summary_` describes the run.

    >>> model = GraphletEmbedding([(1, 2), (2, 3), (3, 4)], "line", dim=2).fit([[4], [1]])
    >>> model.set_params(graph=[(1, 2), (2, 3), (3, 4), (3, 5)]).transform([[5], [1]]).shape
    (2, 2)
    """

    def __init__(
        self,
        graph: Any = None,
        representation: str = "auto",
        dim: int | str | None = None,
        all_components: bool | None = None,
        seed: int = 0,
        settings: dict[str, Any] | None = None,
    ) -> None:
        self.graph = graph
        self.representation = representation
        self.dim = dim
        self.all_components = all_components
        self.seed = seed
        self.settings = settings

    def __sklearn_clone__(self) -> "GraphletEmbedding":
        # The default would deep-copy the graph, and a Spark DataFrame or Dask client cannot be.
        return type(self)(**self.get_params(deep=False))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array = tags.input_tags.categorical = tags.no_validation = True
        tags.input_tags.sparse = True  # a graph may be a sparse matrix
        tags.transformer_tags.preserves_dtype = []
        return tags

    def set_params(self, **params: Any) -> "GraphletEmbedding":
        if "graph" in params:  # the same path or object may have new content
            self.__dict__.pop("_projection", None)
        return super().set_params(**params)

    def fit(self, X: Any, y: Any = None) -> "GraphletEmbedding":
        """Fit the embedding of `graph`, or of `X` if `graph` is None. `y` is ignored."""
        params = self.get_params(deep=False)
        graph, extra_settings = params.pop("graph"), params.pop("settings") or {}
        for name in sorted(extra_settings.keys() & params.keys()):
            raise InputError(f"Pass {name} to the constructor, not in `settings`.")
        result = embed(
            build_arguments(
                EmbedArguments, {"graph": X if graph is None else graph} | extra_settings | params
            )
        )
        self._set_fitted_attributes(result)
        self._projection = graph, self.nodes_, self.embedding_
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit the embedding and return the vectors of `X`."""
        self.fit(X)
        return self.embedding_ if self.graph is None else self.transform(X)

    def transform(self, X: Any) -> np.ndarray:
        """Return the vectors of the node ids `X`, or of all nodes if `X` is a graph."""
        check_is_fitted(self)
        if self.graph is None:
            return _get_sorted_vectors(self.update(X))[1]
        if np.ndim(X) > 2 or np.shape(X)[1:] not in ((), (1,)):
            raise InputError(f"X must be one column of node ids, but has shape {np.shape(X)}.")
        if vars(self).get("_projection", [None])[0] is not self.graph:
            self._projection = self.graph, *_get_sorted_vectors(self.update(self.graph))
        _, nodes, vectors = self._projection
        node_ids = np.ravel(X)
        rows = find_indices(pa.array(node_ids.astype(str)), pa.array(nodes))
        if (rows < 0).any():
            raise InputError(
                f"The graph has no node '{node_ids[rows.argmin()]}'. Pass a changed graph with"
                " set_params(graph=...)."
            )
        return vectors[rows]

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"graphlet{i}" for i in range(self.embedding_.shape[1])], object)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the fitted model as a run folder, which `graphsep update` takes too."""
        check_is_fitted(self)
        save_result(self.model_, folder, overwrite)

    @classmethod
    def load(
        cls,
        folder: str | os.PathLike[str],
        graph: Any = None,
        settings: dict[str, Any] | None = None,
    ) -> "GraphletEmbedding":
        """Load the model in a run directory. With `graph`, the samples are node ids."""
        result = open_embedding_run(folder)
        if result.summary["embedding"]["chosen_with_labels"]:
            raise InputError(
                "The run's embedding was selected with labels, which would leak into a"
                " cross-validation. Use `update` for it, or load a run of `embed`."
            )
        defaults = {
            field.name: to_json_value(field.default) for field in get_setting_fields(EmbedArguments)
        }
        stored = get_embedding_settings(result).items()
        changed = {name: value for name, value in stored if defaults.get(name, value) != value}
        params = {name: changed.pop(name) for name in cls._get_param_names() if name in changed}
        model = cls(graph, **params, settings=changed | (settings or {}))
        return model._set_fitted_attributes(result)

    def update(self, graph: Any) -> Result:
        """Return the Result of projecting `graph` into the fitted space. `self` is unchanged."""
        check_is_fitted(self)
        return update_vectors(self.model_, graph, self.settings or {})

    def _set_fitted_attributes(self, result: Result) -> "GraphletEmbedding":
        """Copy `result` into memory, set the fitted attributes and return `self`."""
        self.model_ = copy_result(result, MemoryStore())  # so that it can be pickled
        self.nodes_, self.embedding_ = _get_sorted_vectors(self.model_)
        self.summary_ = result.summary
        return self


def _get_sorted_vectors(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """Return sorted node ids and their vectors. Excluded nodes get zeros."""
    table, excluded_nodes = result.store.get_table("embedding"), result.table("left_out")
    ids = pa.chunked_array(
        table["node"].chunks + (excluded_nodes["node"].chunks if excluded_nodes else [])
    )
    vectors = np.zeros((len(ids), result.summary["embedding"]["width"]), np.float32)
    vectors[: len(table)] = to_matrix(table["vector"])
    order = np.argsort(ids.to_numpy())
    return ids.to_numpy()[order], vectors[order]
