"""Splits, the sampling of examples, and the fitted scorer."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit, logit

from graphsep_spark.errors import InputError
from graphsep_spark.prediction.links.edges import unpack_pairs
from graphsep_spark.prediction.links.examples import Examples
from graphsep_spark.prediction.links.fitting import convert_to_missing_odds, fit_scorer
from graphsep_spark.prediction.links.model import LinkModel
from graphsep_spark.prediction.links.sampling import (
    compute_capped_rates,
    compute_case_control_rates,
)
from graphsep_spark.prediction.links.splits import split_edges
from graphsep_spark.storage.store import MemoryStore
from tests.prediction.links.graphs import build_edges


def test_random_folds_hide_each_edge_once_and_draw_only_non_edges():
    edges = build_edges(nx.gnm_random_graph(30, 200, seed=0))
    splits = [split_edges(edges, fold, 0, MemoryStore()) for fold in range(10)]
    assert sorted(np.concatenate([split.hidden.pairs for split in splits])) == sorted(edges.pairs)
    for split in splits:
        assert {*split.visible.pairs} == {*edges.pairs} - {*split.hidden.pairs}
    non_edges, rate = splits[0].sample_non_edges(3000, np.random.default_rng(0))
    assert not {*non_edges} & {*edges.pairs}
    assert len(non_edges) / rate == pytest.approx(30 * 29 / 2 - 200, rel=0.05)


@pytest.mark.parametrize("is_temporal", [False, True])
def test_split_excludes_nodes_without_visible_edges(is_temporal):
    network, rng = nx.gnm_random_graph(200, 300, seed=0), np.random.default_rng(0)
    times = rng.integers(0, 25, 300)
    edges = build_edges(network, times=times if is_temporal else None)
    for fold in range(3):
        split = split_edges(edges, fold, 0, MemoryStore())
        visible, hidden = split.visible.pairs, split.hidden.pairs
        pairs = np.append(hidden, split.sample_non_edges(500, rng)[0])
        assert {*np.ravel(unpack_pairs(pairs))} <= {*np.ravel(unpack_pairs(visible))}
        if is_temporal:
            assert (
                times[np.isin(edges.pairs, visible)].max()
                < times[np.isin(edges.pairs, hidden)].min()
            )
        if fold == 0:
            assert 0 < split.excluded_count == 300 - len(visible) - len(hidden)


def test_capped_rates_spend_the_budget_in_proportion():
    importance, costs = 1 / np.arange(1, 1001), np.arange(1000) % 3
    rates = compute_capped_rates(importance, 200, costs)
    assert rates @ costs == pytest.approx(200) and rates[0] == 1
    assert np.ptp((rates / importance)[rates < 1]) < 1e-9


def test_top_of_a_large_ranking_is_sampled_completely():
    rng, count = np.random.default_rng(0), 300_000
    scores = 1 / np.arange(1, count + 1, dtype=np.float32)
    y_true, ones = rng.random(count) < np.minimum(0.02 + 50 * scores, 0.5), np.ones(count)
    rates = compute_case_control_rates(y_true, scores[None], ones, ones, 2000)
    assert rates[1, y_true].sum() == pytest.approx(2000)
    assert rates[:, :50].min() == 1 and rates[0].mean() < 0.03


@pytest.fixture(scope="module")
def fitted_model():
    """A model of a case-control sample whose log odds are -4 + x + 1.5 |y|, and a test set."""
    rng, count = np.random.default_rng(0), 60_000
    features = rng.uniform(-2, 2, (2, count)).astype(np.float32)
    log_odds = -4 + features[0] + 1.5 * np.abs(features[1])
    y_true, pairs = rng.random(count) < expit(log_odds), np.arange(count) << 32
    rates = np.array([np.where(features[0] > 0, 0.3, 0.05), np.full(count, 0.6)])
    kept, zeros = rng.random(count) < np.where(y_true, rates[1], rates[0]), np.zeros(count, int)
    columns = pairs, y_true, rates, zeros, zeros + 1.0, zeros, features, features
    examples = Examples(*(column[..., kept] for column in columns))
    scorer, choice = fit_scorer(examples, [("a", "x"), ("b", "y")], True, "auto", 0)
    assert choice.model == "trees"
    return LinkModel(["a", "b"], ["x", "y"], [scorer] * 3), (pairs, features, zeros), log_odds


def test_scorer_recovers_population_probabilities(fitted_model):
    model, inputs, log_odds = fitted_model
    probabilities = expit(model.compute_scores(*inputs))
    assert probabilities.mean() == pytest.approx(expit(log_odds).mean(), rel=0.05)
    assert np.abs(probabilities - expit(log_odds)).mean() < 0.025


def test_scores_level_off_beyond_the_training_range(fitted_model):
    model = fitted_model[0]
    linear_model = replace(model, scorers=[replace(model.scorers[0], trees=None)])
    features = np.array([[2, 20], [0, 0]], np.float32)
    inside, outside = linear_model.compute_scores(np.zeros(2, int), features, np.zeros(2, int))
    assert 0 < outside - inside < 1.5


def test_model_table_round_trips_and_rejects_a_later_version(fitted_model):
    model, inputs, _ = fitted_model
    table = model.to_table()
    restored = LinkModel.from_table(table)
    assert np.array_equal(restored.compute_scores(*inputs), model.compute_scores(*inputs))
    with pytest.raises(InputError, match="has version 3"):
        LinkModel.from_table(
            table.drop_columns("version").append_column("version", pa.array([3] * 3))
        )


def test_missing_odds_follow_from_bayes_rule():
    """A pair is an edge with probability q. A tenth is missing; a tenth of the rest is hidden."""
    q = np.array([1e-6, 0.01, 0.3, 0.9])
    hidden, missing = 0.09 * q / (1 - 0.81 * q), 0.1 * q / (1 - 0.9 * q)
    assert np.allclose(convert_to_missing_odds(logit(hidden)), logit(missing), atol=0.11)
    assert (np.diff(convert_to_missing_odds(np.linspace(-30, 30, 500))) > 0).all()
