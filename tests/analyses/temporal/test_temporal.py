import numpy as np
import pytest

from graphsep_spark.analyses.temporal.arrival import compute_earliest_arrivals
from graphsep_spark.analyses.temporal.contacts import sort_contacts
from graphsep_spark.analyses.temporal.reachability import SKETCH_ERROR, count_reach, estimate_reach
from graphsep_spark.errors import TooLargeError
from graphsep_spark.runtime.workers import Workers
from tests.analyses.helpers import MEMORY_BYTES
from tests.analyses.temporal.reference_arrivals import compute_reference_arrivals


def make_contacts(rows, node_count, chained):
    times, src, dst = np.array(rows).T
    return sort_contacts(node_count, src, dst, times, chained)


@pytest.mark.parametrize(("chained", "reaches"), [(False, [1, 2, 2, 1]), (True, [3, 3, 3, 3])])
def test_path_within_one_timestamp(chained, reaches):
    contacts = make_contacts([(5, 0, 1), (5, 1, 2), (5, 2, 3)], 4, chained)
    assert count_reach(contacts, Workers(1), MEMORY_BYTES).reaches.tolist() == reaches


@pytest.mark.parametrize("chained", [False, True])
@pytest.mark.parametrize("timestamps", [1, 3, 20, 10_000])
@pytest.mark.parametrize(
    "task_bytes", [2400, MEMORY_BYTES], ids=["one word a block", "wide blocks"]
)
def test_scan_matches_reference(chained, timestamps, task_bytes):
    node_count, rng = 150, np.random.default_rng(timestamps)
    rows = rng.integers(0, [timestamps, node_count, node_count], (330, 3)).tolist()
    contacts = make_contacts(rows, node_count, chained)
    expected = compute_reference_arrivals(rows, chained)
    reach = count_reach(contacts, Workers(2), task_bytes)
    for node in range(node_count):
        reached, times = compute_earliest_arrivals(node, contacts)
        assert dict(zip(reached, times, strict=True)) == expected.get(node, {})
        assert reach.reaches[node] == len(reached)
        assert reach.reached_by[node] == sum(node in arrivals for arrivals in expected.values())


@pytest.mark.parametrize("chained", [False, True])
def test_estimate_is_within_stated_error(chained):
    node_count = 20_000
    rows = np.random.default_rng(0).integers(0, [30, node_count, node_count], (6 * node_count, 3))
    contacts = make_contacts(rows, node_count, chained)
    exact = count_reach(contacts, Workers(2), MEMORY_BYTES)
    assert exact.reaches.min() < 100 < node_count / 4 < exact.reaches.max()
    estimates = [estimate_reach(contacts, Workers(2), MEMORY_BYTES, seed) for seed in range(2)]
    for name, counts in vars(exact).items():
        errors = [(getattr(estimate, name) - counts) / (counts + 1) for estimate in estimates]
        assert 0 < np.sqrt(np.mean(np.square(errors))) < SKETCH_ERROR


def test_integer_times_beyond_float_precision_stay_distinct():
    contacts = make_contacts([(2**60, 0, 1), (2**60 + 1, 1, 2)], 3, chained=False)
    assert count_reach(contacts, Workers(1), MEMORY_BYTES).reaches.tolist() == [2, 2, 1]


def test_task_memory_below_one_word_is_rejected():
    with pytest.raises(TooLargeError, match="1,000 nodes"):
        count_reach(make_contacts([(0, 0, 1)], 1000, False), Workers(1), task_bytes=100)
