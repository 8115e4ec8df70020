"""The split of dated labels at `--as-of`."""

import pandas as pd
import pyarrow as pa

from graphsep_spark.pipeline.predict.time_split import split_labels_by_time
from graphsep_spark.settings.reading import ReadingSettings

NODE_IDS = pa.array(["a", "b", "c"])


def split_rows(rows):
    labels = pd.DataFrame(rows, columns=["node", "time", "label"])
    split = split_labels_by_time(labels, NODE_IDS, ReadingSettings(), 5)
    return sorted(zip(*split.table.to_pydict().values(), strict=True)), split.is_known.tolist()


def test_history_keeps_the_states_next_to_the_cutoff():
    rows = [("a", 1, "x"), ("a", 5, "y"), ("a", 6, "z"), ("b", 9, "z"), ("b", 7, "x")]
    assert split_rows(rows) == ([("a", "y"), ("b", "x")], [True, False, False])


def test_annotations_accumulate_up_to_the_cutoff():
    rows = [
        ("a", 1, "x"),
        ("a", 1, "y"),
        ("a", 4, "z"),
        ("a", 6, "w"),
        ("c", 7, "x"),
        ("c", 8, "y"),
    ]
    expected = [("a", "x"), ("a", "y"), ("a", "z"), ("c", "x"), ("c", "y")]
    assert split_rows(rows) == (expected, [True, False, False])
