"""Edges filtered by time, and nodes that have only attributes."""

from contextlib import ExitStack

import pandas as pd
import pytest

from graphsep_spark.errors import InputError
from graphsep_spark.graph.loading import read_network
from graphsep_spark.graph.selection import GraphSelection
from graphsep_spark.pipeline.support.network_loading import read_attributed_network
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from graphsep_spark.settings.runtime import RuntimeSettings

DATES = ["2024-01-05", "2024-02-01", "2024-02-02", "2024-03-01"]
EDGES = pd.DataFrame({"src": list("abcd"), "dst": list("bcde"), "date": DATES})


@pytest.fixture
def resources():
    with ExitStack() as cleanup:
        yield Resources(RuntimeSettings(), cleanup, None)


@pytest.mark.parametrize("as_of", ["2024-02-01", "1 Feb 2024 12:00", pd.Timestamp("2024-02-01")])
def test_later_edges_and_their_nodes_are_dropped(resources, tmp_path, as_of):
    EDGES.to_csv(path := tmp_path / "edges.csv", index=False)
    for source in (EDGES, str(path)):
        graph = read_network(resources, source, FileSettings(), (), GraphSelection(as_of)).graph
        assert (graph.edge_count, set(graph.ids.to_pylist())) == (2, {"a", "b", "c"})


@pytest.mark.parametrize(
    ("edges", "as_of", "message"),
    [(EDGES[["src", "dst"]], "2024-02-01", "--time-column none"), (EDGES, 7, "Both must be dates")],
)
def test_unusable_times_are_rejected(resources, edges, as_of, message):
    with pytest.raises(InputError, match=message):
        read_network(resources, edges, FileSettings(), (), GraphSelection(as_of))


@pytest.mark.parametrize("ids", [[1, 2, 3, 9], ["a", "b", "c", "z"]])
def test_node_with_only_attributes_is_isolated(resources, ids):
    edges = pd.DataFrame({"src": ids[:2], "dst": ids[1:3]})
    features = pd.DataFrame({"node": ids, "age": [30, 41, 52, 63]})
    graph = read_attributed_network(
        resources, edges, features, FileSettings(), ReadingSettings()
    ).graph
    degrees = dict(zip(graph.ids.to_pylist(), graph.degrees, strict=True))
    assert degrees == dict(zip(ids, [1, 2, 1, 0], strict=True))
