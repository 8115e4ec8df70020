"""Node tables on Spark give the local result, and features are encoded by the executors."""

import os
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes.features import open_features
from graphsep_spark.io.nodes.labels import read_labels
from graphsep_spark.runtime.spark import SparkEngine
from graphsep_spark.settings.reading import ReadingSettings
from tests.io.helpers import gather_matrix

pytestmark = pytest.mark.spark
IDS, DEFAULTS = pa.array(range(24)), ReadingSettings()


def test_table_name_serves_labels_and_typed_features(spark):
    from pyspark.ml.linalg import Vectors

    tags = [["x"], ["x", "y"], []]
    vectors = [None, *(Vectors.sparse(2, {1: k}) for k in range(1, 24))]
    rows = [
        (f"n{k}", k, "ab"[k % 2], date(1970, 1, k + 1), tags[k % 3], vectors[k]) for k in range(24)
    ]
    frame = spark.createDataFrame(rows, ["name", "code", "label", "joined", "tags", "vector"])
    frame.repartition(3).createOrReplaceTempView("node_table")
    labels, _ = read_labels("node_table", IDS, DEFAULTS)
    assert labels.label_matrix.indices.tolist() == [0, 1] * 12
    features = open_features("node_table", IDS, DEFAULTS, labels, SparkEngine(spark))
    assert features.summary["dropped_columns"] == {"label": "label", "name": "unique per node"}
    names = ["joined", "vector[0]", "vector[1]", "vector is missing", "tags=x", "tags=y"]
    assert features.schema.names == names
    expected = [[k, 0, k or 12, k == 0, k % 3 < 2, k % 3 == 1] for k in range(24)]
    np.testing.assert_array_equal(gather_matrix(features).toarray(), expected)
    assert os.getpid() not in features.map_blocks(lambda nodes, matrix: os.getpid())


def test_file_errors_on_executors_name_the_line(spark, tmp_path):
    sizes = ["0.5"] * 23 + ["inf"]
    pd.DataFrame({"node": range(24), "size": sizes}).to_csv(tmp_path / "f", index=False)
    with pytest.raises(InputError, match="line 25, column 'size'"):
        open_features(tmp_path / "f", IDS, DEFAULTS, engine=SparkEngine(spark))
