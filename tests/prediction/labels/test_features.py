"""Each base model against its definition in dense algebra."""

from contextlib import ExitStack
from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize
from sklearn.linear_model import Ridge

from graphsep_spark.embedding.attributes import store_attributes
from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.evaluation.folds import Fold, build_stratified_folds
from graphsep_spark.graph.loading import read_network
from graphsep_spark.pipeline.predict import PredictArguments
from graphsep_spark.prediction.labels.base_models import fit_base_models
from graphsep_spark.prediction.labels.features import BlockFeatures
from graphsep_spark.prediction.labels.inputs import build_graph_inputs
from graphsep_spark.prediction.labels.queries import QuerySet
from graphsep_spark.prediction.labels.ridge import RidgeFamily, RidgeFitter, RidgeModel
from graphsep_spark.prediction.labels.spreading import ALPHAS
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.reading import FileSettings, ReadingSettings
from tests.brute_force import count_by_brute_force

NODE_COUNT, CLASS_COUNT = 36, 3
FOLD = Fold(np.arange(0, 30, 2), np.arange(1, 30, 2))
CLASSES = np.r_[np.random.default_rng(1).integers(CLASS_COUNT, size=30), [-1] * 6]
IS_TRAINING = np.isin(np.arange(NODE_COUNT), FOLD.train)
VISIBLE_LABELS = 1.0 * (CLASSES[:, None] == np.arange(CLASS_COUNT)) * IS_TRAINING[:, None]


def encode_classes(classes):
    return sparse.csr_array(classes[:, None] == np.arange(CLASS_COUNT))


@pytest.fixture(scope="module", params=[False, True], ids=["plain", "weighted"])
def network(request):
    """Resources, and the inputs of a graph with a number and a wide vector as attributes."""
    graph, rng = nx.powerlaw_cluster_graph(NODE_COUNT, 3, 0.6, seed=1), np.random.default_rng(0)
    edges = [(u, v, float(rng.integers(1, 5))) for u, v in graph.edges]
    table = {"node": list(graph), "age": rng.normal(size=NODE_COUNT)}
    table["vector"] = rng.normal(size=(NODE_COUNT, 40)).tolist()
    args = PredictArguments(edges, None, dim=4, weighted=request.param)
    with ExitStack() as cleanup:
        resources = Resources(args, cleanup)
        graph = read_network(resources, edges, args.select_settings(FileSettings)).graph
        attributes = store_attributes(resources, table, graph, ReadingSettings())
        yield resources, build_graph_inputs(Embedder(resources, graph, args, 0), attributes)[0]


def compute_test_features(network, classes=CLASSES, target_values=None):
    """Return the stack inputs of FOLD's test nodes by key, and the fitted base models."""
    query_set = QuerySet.from_labels(encode_classes(classes), [FOLD], 0, target_values)
    node_query = query_set.add_test_query(FOLD)
    features, _ = fit_base_models(*network, query_set, 1000, 0)
    (batch,) = BlockFeatures(features, slice(0, NODE_COUNT), [node_query]).iter_batches(node_query)
    keys = [feature.key for feature in features.stack_inputs]
    return dict(zip(keys, batch.values, strict=True)), features


def compute_test_shares(scores):
    return (scores / np.maximum(scores.sum(axis=1, keepdims=True), 1e-30))[FOLD.test]


def predict_with_sklearn(regressors, penalty):
    model = Ridge(penalty).fit(regressors[FOLD.train], VISIBLE_LABELS[FOLD.train])
    return model.predict(regressors[FOLD.test]) - VISIBLE_LABELS[FOLD.train].mean(axis=0)


def test_votes_are_shares_of_the_gpmi_matrices(network):
    values, graph = compute_test_features(network)[0], network[1].graph
    expected = compute_test_shares(graph.read_edge_rows() @ VISIBLE_LABELS)
    assert values["votes/g0/any"] == pytest.approx(expected, abs=1e-5)
    _, counts = count_by_brute_force((graph.read_edge_rows().toarray() > 0).astype(int))
    for graphlet, pairs in list(enumerate(counts))[1:]:
        independent = np.outer(pairs.sum(axis=1), pairs.sum(axis=1)) / pairs.sum()
        gpmi = np.log(np.maximum(pairs / np.maximum(independent, 1e-30), 1))
        expected = compute_test_shares(gpmi @ VISIBLE_LABELS)
        assert values[f"votes/g{graphlet}/any"] == pytest.approx(expected, abs=1e-4)


def test_spreading_is_the_fixed_point(network):
    values, features = compute_test_features(network)
    edges = network[1].graph.read_edge_rows().toarray()
    normalized = edges / np.sqrt(np.outer(edges.sum(axis=1), edges.sum(axis=1)))
    for alpha in ALPHAS:
        fixed_point = np.linalg.solve(np.eye(NODE_COUNT) - alpha * normalized, VISIBLE_LABELS)
        actual = np.exp(values[f"spreading/{alpha}"]) - features.share_floor
        assert actual == pytest.approx(compute_test_shares(fixed_point), abs=0.005), alpha


def test_link_is_a_linear_svm_on_unit_rows(network):
    values, features = compute_test_features(network)
    rows = network[1].graph.read_edge_rows().toarray()
    rows = np.c_[rows / np.linalg.norm(rows, axis=1, keepdims=True), np.full(NODE_COUNT, 0.1**0.5)]
    priors = features.query_set.queries[0].prior
    for actual, y_true, prior in zip(
        values["link/30"].T, VISIBLE_LABELS[FOLD.train].T, priors, strict=True
    ):

        def compute_loss(weights, y_true=y_true, prior=prior):
            violations = (2 * y_true - 1) * (y_true - prior - rows[FOLD.train] @ weights)
            return (np.maximum(violations, 0) ** 2).sum() + 0.05 * weights @ weights

        weights = minimize(compute_loss, np.zeros(NODE_COUNT + 1)).x
        assert actual == pytest.approx(prior + rows[FOLD.test] @ weights, abs=2e-3)


def test_structural_ridge_equals_sklearn(network):
    inputs = replace(network[1], graph=None, vote_matrices=[], aggregates=None, gdv_orbits=())
    values, features = compute_test_features((network[0], inputs))
    regressors = features.read_node_columns(slice(0, NODE_COUNT), np.arange(NODE_COUNT))[0]
    assert values["ridge/all/1"] == pytest.approx(predict_with_sklearn(regressors, 1), abs=1e-4)


def test_pagerank_ridge_equals_sklearn_on_propagated_attributes(network):
    aggregates, edges = network[1].aggregates, network[1].graph.read_edge_rows().toarray()
    is_component = [
        (c.aggregate, c.source.kind) == ("own", "component") for c in aggregates.columns
    ]
    components = aggregates.read_rows(slice(0, NODE_COUNT), slice(None))[:, is_component]
    loop_shares = 1 / (1 + (edges > 0).sum(axis=1))
    step = (1 - loop_shares[:, None]) * edges / edges.sum(axis=1, keepdims=True) + np.diag(
        loop_shares
    )
    regressors = components
    for _ in range(10):
        regressors = 0.1 * components + 0.9 * step @ regressors
    regressors /= np.linalg.norm(regressors, axis=1, keepdims=True)
    regressors /= np.sqrt(regressors[:30].var(axis=0).sum())
    actual = compute_test_features(network)[0]["ridge/components/pagerank/3"]
    assert actual == pytest.approx(predict_with_sklearn(regressors, 3), abs=1e-4)


@pytest.mark.parametrize("visible_count", [8, 30, 70], ids=["dual", "primal", "downdated"])
def test_ridge_with_vote_patterns_equals_sklearn(visible_count):
    columns, targets = np.split(np.random.default_rng(0).random((80, 14), np.float32), [12], 1)
    family = RidgeFamily(np.arange(9), [RidgeModel("all", 0.5)], is_structural=True)
    is_visible = np.arange(80) < visible_count
    fit = RidgeFitter.from_sample(family, columns[:, :9]).fit(is_visible, targets, columns[:, 9:])
    scaled = np.c_[columns[:, :9], columns[:, 9:] / columns[is_visible, 9:].std(axis=0) / 12**0.5]
    expected = Ridge(0.5).fit(scaled[is_visible], targets[is_visible]).predict(scaled)
    actual = fit.predict(columns)[0] + targets[is_visible].mean(axis=0)
    assert actual == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("is_regression", [False, True])
def test_no_hidden_label_reaches_a_feature(network, is_regression):
    changed = np.where(np.isin(np.arange(NODE_COUNT), FOLD.test), (CLASSES + 1) % 3, CLASSES)
    first, second = (
        compute_test_features(network, classes, classes**2.0 if is_regression else None)[0]
        for classes in (CLASSES, changed)
    )
    assert ("residuals/0.8" in first) == is_regression
    assert all(np.array_equal(first[key], second[key]) for key in first)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(12, 90), st.sampled_from([2, 3, 10]), st.sampled_from([None, 0.1, 0.5]))
def test_a_fold_sees_only_its_training_labels(labeled_count, fold_count, train_share):
    classes = np.random.default_rng(labeled_count).integers(CLASS_COUNT, size=labeled_count)
    label_matrix = encode_classes(np.r_[classes, -1, -1])
    folds = build_stratified_folds(label_matrix, fold_count, 0, train_share)
    query_set = QuerySet.from_labels(label_matrix, folds, 0)

    def check_queries(node_queries, train_nodes, expected_nodes):
        assert sorted(np.concatenate([query.nodes for query in node_queries])) == [*expected_nodes]
        for query in node_queries:
            is_visible = query_set.queries[query.query_index].is_visible[query_set.groups]
            assert {*np.flatnonzero(is_visible)} == {*train_nodes} - {*query.nodes}

    all_nodes, is_scored = range(labeled_count + 2), np.ones(labeled_count + 2, bool)
    for index, fold in enumerate(folds):
        check_queries([query_set.add_test_query(fold)], fold.train, fold.test)
        training_queries = query_set.add_training_queries(fold.train, index, 5000, 10**6, 0)
        check_queries(training_queries, fold.train, fold.train)
    for train_nodes in (np.arange(labeled_count), folds[0].train):
        check_queries(query_set.add_output_queries(train_nodes, is_scored), train_nodes, all_nodes)
