"""Node attributes in row blocks, against pandas and scikit-learn."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.preprocessing import maxabs_scale

from graphsep_spark.embedding.attributes import reduce_attributes, store_attributes
from graphsep_spark.linalg.blocks import to_dense
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import ReadingSettings
from graphsep_spark.settings.runtime import RuntimeSettings

NODE_COUNT = 3000  # several blocks
NODE_IDS = np.random.default_rng(0).permutation(NODE_COUNT)


@pytest.fixture
def resources():
    with ExitStack() as cleanup:
        yield Resources(RuntimeSettings(), cleanup)


@pytest.mark.parametrize("columns", [["income"], ["income", "city"]], ids=["dense", "sparse"])
def test_blocks_follow_node_order(resources, columns):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"income": rng.normal(size=2000), "city": rng.choice(["a", "b"], 2000)})
    table = table[columns].set_index(pd.Index(NODE_IDS[:2000], name="node")).sort_index()
    attributes = store_attributes(
        resources, table.reset_index(), pa.array(NODE_IDS), ReadingSettings()
    )
    expected = pd.get_dummies(table, prefix_sep="=", dtype=float).reindex(NODE_IDS, fill_value=0)
    assert attributes.schema.names == list(expected.columns)
    np.testing.assert_allclose(to_dense(attributes.blocks.read_all()), expected, rtol=1e-6)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_wide_attributes_are_reduced_to_leading_subspace(resources, convert):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(NODE_COUNT, 3)) @ rng.normal(size=(3, 30)) * np.logspace(0, 6, 30)
    attributes = store_attributes(resources, convert(matrix), pa.array(NODE_IDS), ReadingSettings())
    reduced = reduce_attributes(resources, attributes, 3, seed=0).to_numpy()[:200]
    scaled = maxabs_scale(matrix)[NODE_IDS[:200]]
    actual, expected = (rows @ rows.T / np.sum(rows**2) for rows in (reduced, scaled))
    np.testing.assert_allclose(actual, expected, atol=1e-5)
