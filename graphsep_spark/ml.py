"""The embedding as a stage of a `pyspark.ml.Pipeline`."""

from contextlib import ExitStack
from typing import Any
from urllib.parse import unquote

from pyspark.ml import Estimator, Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasHandleInvalid, HasInputCol, HasOutputCol
from pyspark.ml.util import (
    DefaultParamsReadable,
    DefaultParamsReader,
    DefaultParamsWritable,
    DefaultParamsWriter,
)
from pyspark.sql import DataFrame, functions

from graphsep_spark.errors import InputError
from graphsep_spark.pipeline.embed import EmbedArguments
from graphsep_spark.pipeline.embed.execution import embed
from graphsep_spark.pipeline.support.previous_run import open_embedding_run
from graphsep_spark.pipeline.support.validation import build_arguments
from graphsep_spark.pipeline.update.execution import update_vectors
from graphsep_spark.redaction import redact_credentials
from graphsep_spark.results.result import Result
from graphsep_spark.results.saving import copy_result, save_result
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.spark import read_parquet
from graphsep_spark.settings.runtime import RuntimeSettings
from graphsep_spark.summary_records import to_json_value

_NODE_COLUMN, _VECTOR_COLUMN = "_graphsep_node", "_graphsep_vector"
_DUMMY_PARENT: Any = Params._dummy()


class _GraphletParams(
    HasInputCol, HasOutputCol, HasHandleInvalid, DefaultParamsReadable, DefaultParamsWritable
):
    """Parameters shared by the estimator and the model."""

    edges: Param = Param(
        _DUMMY_PARENT, "edges", "the network: a table's name, a path or a DataFrame"
    )
    settings: Param = Param(_DUMMY_PARENT, "settings", "any of `embed`'s settings, by name")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(inputCol="node", outputCol="features", handleInvalid="error")
        self._setDefault(edges=None, settings={})

    def setEdges(self, value: Any) -> Any:
        return self._set(edges=value)

    def setSettings(self, value: dict[str, Any]) -> Any:
        return self._set(settings=value)

    def write(self) -> Any:
        return _StageWriter(self)

    def _resolve_inputs(self, dataset: DataFrame) -> tuple[Any, dict[str, Any]]:
        """Return the network and the settings for `dataset`."""
        if self.getHandleInvalid() not in ("error", "skip", "keep"):
            raise InputError("handleInvalid must be error, skip or keep.")
        edges, settings = self.getOrDefault(self.edges), self.getOrDefault(self.settings)
        return dataset if edges is None else edges, settings | {"engine": "spark"}


class GraphletEmbedder(Estimator, _GraphletParams):
    """Fits an unsupervised node embedding.

    Parameters
    ----------
    edges : str or DataFrame, optional
        The network, as a table's name, a path or a DataFrame. The dataset's rows then name nodes,
        and get their vectors. Without it the dataset is the network, and the model gives a row for
        each node. It is read at every `transform`, so a table's name follows the table.
    inputCol : str, default "node"
    outputCol : str, default "features"
    handleInvalid : {"error", "skip", "keep"}, default "error"
        How to handle a row whose node has no vector. "keep" gives it zeros.
    settings : dict, optional
        Any of `embed`'s, such as `dim`, `memory` or `scratch`.

    Examples
    --------
    >>> stages = [GraphletEmbedder(edges="follows", settings={"dim": 64}), LogisticRegression()]
    >>> Pipeline(stages=stages).fit(labelled).write().save("/models/churn")  # doctest: +SKIP
    >>> scored = PipelineModel.load("/models/churn").transform(users)  # doctest: +SKIP
    """

    def __init__(
        self,
        *,
        edges: Any = None,
        inputCol: str = "node",
        outputCol: str = "features",
        handleInvalid: str = "error",
        settings: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._set(inputCol=inputCol, outputCol=outputCol, handleInvalid=handleInvalid)
        self._set(edges=edges, settings=settings or {})

    def _fit(self, dataset: DataFrame) -> "GraphletModel":
        graph, settings = self._resolve_inputs(dataset)
        return self._copyValues(
            GraphletModel(embed(build_arguments(EmbedArguments, settings | {"graph": graph})))
        )


class GraphletModel(Model, _GraphletParams):
    """Projects the network, as read at `transform`, into the space of `run`.

    `run` is a Result or a run folder. After a `transform`, `summary["update"]` has the drift.
    """

    def __init__(self, run: Any = None) -> None:
        super().__init__()
        self.run: Any = None if run is None else open_embedding_run(run)
        self.summary = self.run.summary if self.run else {}

    @classmethod
    def read(cls) -> Any:
        return _ModelReader(cls)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        """Update the embedding for the current network, and join its vectors to `dataset`."""
        updated: Any = update_vectors(self.run, *self._resolve_inputs(dataset))
        self.summary = updated.summary
        input_column = self.getInputCol()
        output_column = self.getOutputCol()
        vectors = read_parquet(dataset.sparkSession, f"{updated.store.url}/embedding.parquet")
        if self.getOrDefault(self.edges) is None:
            vector = array_to_vector(vectors.vector)
            return vectors.select(vectors.node.alias(input_column), vector.alias(output_column))
        if input_column not in dataset.columns or output_column in dataset.columns:
            raise InputError(
                f"The dataset needs a column {input_column!r} and none named {output_column!r},"
                f" but has {dataset.columns}. Set inputCol or outputCol."
            )
        vectors = vectors.select(
            vectors.node.cast("string").alias(_NODE_COLUMN), vectors.vector.alias(_VECTOR_COLUMN)
        )
        ids, policy = dataset[f"`{input_column}`"].cast("string"), self.getHandleInvalid()
        joined = dataset.join(
            vectors, ids == vectors[_NODE_COLUMN], "inner" if policy == "skip" else "left"
        )
        width = updated.summary["embedding"]["width"]
        fallback = functions.array_repeat(functions.lit(0).cast("float"), width)
        if policy == "error":
            message_parts = (
                functions.lit("The network has no node"),
                ids,
                functions.lit("(handleInvalid)."),
            )
            fallback = functions.raise_error(functions.concat_ws(" ", *message_parts))
        vector = array_to_vector(functions.coalesce(_VECTOR_COLUMN, fallback))
        # With the size in its metadata, later stages need not scan the rows.
        vector_column = vector.alias(output_column, metadata={"ml_attr": {"num_attrs": width}})
        return joined.select("*", vector_column).drop(_NODE_COLUMN, _VECTOR_COLUMN)


class _StageWriter(DefaultParamsWriter):
    """Saves the parameters in Spark's format, and a model's run directory beside them."""

    def saveImpl(self, path: str) -> None:
        stage: Any = self.instance
        params = {param.name: value for param, value in stage.extractParamMap().items()}
        if not isinstance(params["edges"], str | None):
            raise InputError("A DataFrame is not saved. Pass a table name or a path to setEdges.")
        if redact_credentials(to_json_value(params)) != to_json_value(params):
            raise InputError("An address in `edges` or `settings` contains credentials. Remove it.")
        super().saveImpl(path)
        if isinstance(run := getattr(stage, "run", None), Result):
            save_result(run, _resolve_run_url(self.sparkSession, path), overwrite=False)


class _ModelReader(DefaultParamsReader):
    """Loads a GraphletModel and its run directory."""

    def load(self, path: str) -> Any:
        model = super().load(path)
        # Copy the run, because saving over `path` deletes it first.
        scratch = model.getOrDefault(model.settings).get("scratch")
        workspace = Resources(
            RuntimeSettings(engine="spark", scratch=scratch), ExitStack()
        ).workspace
        model.run = copy_result(
            open_embedding_run(_resolve_run_url(self.sparkSession, path)), workspace
        )
        model.summary = model.run.summary
        return model


def _resolve_run_url(spark: Any, path: str) -> str:
    """Return the URL of a saved model's run, on the file system that Spark resolves `path` to."""
    metadata_file = spark.read.text(f"{path}/metadata").inputFiles()[0]
    return f"{unquote(metadata_file).rpartition('/metadata/')[0]}/run"
