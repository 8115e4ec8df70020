"""5-node orbits on Spark."""

import numpy as np
import pytest

import graphsep_spark as gs
from tests.networks import generate_communities

pytestmark = [pytest.mark.spark, pytest.mark.release]


@pytest.mark.parametrize("rate", [None, 0.3])
def test_73_orbits_equal_local_engine(spark, rate):
    network, _ = generate_communities(group_size=30)
    frame = spark.createDataFrame(list(network.edges), "src long, dst long")
    settings = {"graphlet_size": 5, "sample_rate": rate}
    actual = gs.count_orbits(frame, **settings, partitions=3).toPandas().sort_values("node")
    assert np.array_equal(actual, gs.count_orbits(network, **settings))
