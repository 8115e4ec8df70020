"""The choice between a linear model and trees, and the trees against LightGBM's predictions."""

import lightgbm
import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax

from graphsep_spark.errors import InputError
from graphsep_spark.prediction.model_choice import (
    TREE_FOLD_COUNT,
    BoostingData,
    choose_model,
    has_residual_pattern,
)
from graphsep_spark.prediction.trees import TreeEnsemble

ROW_COUNT = 1200
FEATURES = np.random.default_rng(0).normal(size=(ROW_COUNT, 4)).astype(np.float32)
FOLDS = np.arange(ROW_COUNT) % TREE_FOLD_COUNT


def generate_data(objective, nonlinear_weight):
    """Return data whose linear scores are exact apart from a term in `|x1|`."""
    rng = np.random.default_rng(1)
    linear = FEATURES[:, :1] * ([1, 0, -1] if objective == "multiclass" else [1])
    scores = linear.copy()
    scores[:, 0] += nonlinear_weight * (np.abs(FEATURES[:, 1]) - 0.8)
    if objective == "regression":
        y_true = scores[:, 0] + rng.normal(size=ROW_COUNT)
    else:
        logits = np.c_[np.zeros(ROW_COUNT), scores] if objective == "binary" else scores
        y_true = (softmax(logits, axis=1).cumsum(axis=1) < rng.random((ROW_COUNT, 1))).sum(axis=1)
    return BoostingData(objective, FEATURES, y_true, linear, FOLDS)


@pytest.mark.parametrize("objective", ["binary", "multiclass", "regression"])
def test_trees_are_chosen_only_for_a_nonlinear_signal(objective):
    assert choose_model(generate_data(objective, 0))[1].model == "linear"
    data = generate_data(objective, 2)
    trees, choice = choose_model(data)
    assert choice.model == "trees" and choice.p_value < 0.001
    rows = np.arange(ROW_COUNT)
    out_of_fold_loss = data.compute_losses(rows, trees.predict(FEATURES, FOLDS)).sum()
    reduction = 1 - out_of_fold_loss / data.compute_losses(rows, 0.0).sum()
    assert reduction - 0.02 < choice.loss_reduction <= reduction  # it avoids the best round's bias
    contributions = trees.compute_contributions(FEATURES, np.arange(4), 4)
    assert contributions[:, 0].std(axis=0).argmax() == 1


def test_screening_finds_only_a_nonlinear_signal():
    assert has_residual_pattern(generate_data("binary", 1))
    assert not has_residual_pattern(generate_data("binary", 0))


def test_requested_model_overrides_the_test():
    assert choose_model(generate_data("binary", 2), "linear")[0] is None
    assert choose_model(generate_data("binary", 0), "trees")[1].model == "trees"


def test_stored_trees_equal_lightgbm():
    y_true = generate_data("multiclass", 2).y_true
    parameters = {"objective": "multiclass", "num_class": 3, "num_threads": 1, "verbose": -1}
    boosters = [
        lightgbm.train(parameters, lightgbm.Dataset(FEATURES[k::2], y_true[k::2]), 5)
        for k in range(2)
    ]
    table = TreeEnsemble.from_boosters(boosters, 3).table
    trees = TreeEnsemble.from_table(table, feature_count=4, output_count=3)
    expected = [booster.predict(FEATURES, raw_score=True) for booster in boosters]
    assert trees.predict(FEATURES) == pytest.approx(np.mean(expected, axis=0))
    assert trees.predict(FEATURES, np.ones(ROW_COUNT)) == pytest.approx(expected[1])
    cyclic = table.set_column(5, "right_child", pa.array([0] * len(table), pa.int32()))
    with pytest.raises(InputError, match="out of range"):
        TreeEnsemble.from_table(cyclic, 4, 3)
