import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import graphsep_spark as gs
from graphsep_spark.cli import main
from graphsep_spark.embedding.matrices.representations import get_representation
from graphsep_spark.embedding.update.drift import compute_changes
from graphsep_spark.embedding.update.projection import project_nodes
from graphsep_spark.embedding.views import GDV_FEATURES, PRODUCT_VIEW, VIEW_KINDS, ViewKey
from graphsep_spark.errors import CorruptionError, InputError
from graphsep_spark.linalg.scaling import normalize_rows
from graphsep_spark.pipeline.embed import EmbedArguments
from graphsep_spark.pipeline.embed.execution import prepare_embedder, write_embedding_outputs
from graphsep_spark.pipeline.support.previous_run import load_saved_model
from graphsep_spark.results.run_context import open_run
from tests.dask_cluster import start_dask_cluster
from tests.full_results import embed
from tests.networks import generate_communities, write_rows

CURRENT_GRAPH, GROUPS = generate_communities()
NEW_NODES = [node for node in CURRENT_GRAPH if node % 10 == 9]
FITTED_GRAPH = CURRENT_GRAPH.subgraph(set(CURRENT_GRAPH) - set(NEW_NODES)).copy()


def get_vectors_by_node(result):
    table = result["embedding"]
    return pd.DataFrame(np.stack(table["vector"]), table["node"].astype(int)).sort_index()


def compute_transfer_accuracy(previous, current, nodes=NEW_NODES):
    """Return the accuracy on `nodes` in `current` of a classifier trained on `previous`."""
    previous, groups = get_vectors_by_node(previous), pd.Series(GROUPS)
    model = LinearSVC(dual=False).fit(previous, groups[previous.index])
    return model.score(get_vectors_by_node(current).loc[nodes], groups[nodes])


@pytest.fixture(scope="module")
def fitted_run():
    return embed(FITTED_GRAPH, dim=8)


def test_previous_classifier_predicts_new_nodes(fitted_run):
    updated = gs.update(fitted_run, CURRENT_GRAPH)
    assert compute_transfer_accuracy(fitted_run, updated) > 0.9
    assert compute_transfer_accuracy(fitted_run, updated, list(FITTED_GRAPH)) > 0.95
    before = get_vectors_by_node(fitted_run)
    after = get_vectors_by_node(updated).loc[sorted(FITTED_GRAPH)]
    is_unchanged = [set(CURRENT_GRAPH[node]) == set(FITTED_GRAPH[node]) for node in before.index]
    assert (before == after).all(axis=1).tolist() == is_unchanged


def test_update_is_path_independent(fitted_run):
    intermediate_graph = nx.relabel_nodes(
        CURRENT_GRAPH.subgraph(range(150)), {3: "x"}
    )  # makes the ids strings
    indirect = gs.update(gs.update(fitted_run, intermediate_graph), CURRENT_GRAPH)
    assert get_vectors_by_node(indirect).equals(
        get_vectors_by_node(gs.update(fitted_run, CURRENT_GRAPH))
    )
    reverted = gs.update(indirect, FITTED_GRAPH)
    assert get_vectors_by_node(reverted).equals(get_vectors_by_node(fitted_run))
    assert reverted.summary["update"]["drift"] == 0
    assert reverted.summary["approximated"] == []


@pytest.mark.parametrize("seed", range(3))
def test_drift_is_jaccard_distance_of_edge_sets(fitted_run, seed):
    rng = np.random.default_rng(seed)
    graph = CURRENT_GRAPH.subgraph(
        node for node in CURRENT_GRAPH if rng.random() > 0.1 * seed
    ).copy()
    graph.remove_edges_from([edge for edge in graph.edges if rng.random() < 0.05])
    old_edges, new_edges = (
        {frozenset(edge) for edge in version.edges} for version in (FITTED_GRAPH, graph)
    )
    drift = len(old_edges ^ new_edges) / len(old_edges | new_edges)
    assert gs.update(fitted_run, graph).summary["update"] == {
        "nodes_added": len(graph.nodes - FITTED_GRAPH.nodes),
        "nodes_removed": len(FITTED_GRAPH.nodes - graph.nodes),
        "nodes_changed": sum({*graph[n]} != {*FITTED_GRAPH[n]} for n in graph if n in FITTED_GRAPH),
        "edges_added": len(new_edges - old_edges),
        "edges_removed": len(old_edges - new_edges),
        "drift": pytest.approx(drift),
        "refit_due": drift > 0.3,
    }


def test_rewired_node_is_classified_in_new_community(fitted_run):
    graph = FITTED_GRAPH.copy()
    graph.remove_edges_from(list(graph.edges(50)))
    graph.add_edges_from((50, node) for node in (120, 121, 122, 123))
    fitted_vectors = get_vectors_by_node(fitted_run)
    model = LinearSVC(dual=False).fit(fitted_vectors, pd.Series(GROUPS)[fitted_vectors.index])
    assert model.predict(get_vectors_by_node(gs.update(fitted_run, graph)).loc[[50]]) == ["group2"]


@pytest.mark.parametrize("node_vectors", ["E", "ES"])
def test_projection_reproduces_fitted_views(node_vectors):
    """Uses several blocks, and a node order that differs from the input order."""
    graph = nx.planted_partition_graph(4, 550, 0.02, 0.001, seed=0)
    args = EmbedArguments(graph, dim=4, node_vectors=node_vectors)
    view_keys = [
        ViewKey("diffusion"),
        GDV_FEATURES,
        ViewKey("gpmi1", None, PRODUCT_VIEW),
        *(ViewKey("gpmi1", None, view) for view in VIEW_KINDS),
    ]
    with open_run(args) as run:
        nodes, graph_embedder = prepare_embedder(run, args)
        matrices = graph_embedder.build_matrices(
            map(get_representation, ("diffusion", "gpmi0", "gpmi1"))
        )
        fit = graph_embedder.compute_views(matrices, view_keys)
        write_embedding_outputs(run, args, nodes, fit, dict.fromkeys(view_keys, 1.0))
        selected_nodes = np.arange(1, len(graph), 2)
        expected = [
            fit.space.views[view_key].read_rows(slice(None))[selected_nodes]
            for view_key in view_keys
        ]
    model = load_saved_model(run.result)
    with open_run(args) as run:
        nodes, graph_embedder = prepare_embedder(run, args)
        changes = compute_changes(run.resources, model, nodes.graph)
        space, _ = project_nodes(graph_embedder, model, changes, selected_nodes)
        for view, rows in zip(space.views.values(), expected, strict=True):
            cosines = np.sum(
                normalize_rows(view.read_rows(slice(0, len(selected_nodes))))
                * normalize_rows(rows),
                axis=1,
            )
            assert cosines.mean() > 0.98


@pytest.mark.parametrize("settings", [{}, {"top_k": 5, "shift": 2}])
def test_local_gpmi1_rows_match_full_matrix(settings, monkeypatch):
    fitted = embed(FITTED_GRAPH, representation="gpmi1", dim=4, **settings)
    local = gs.update(fitted, CURRENT_GRAPH)
    monkeypatch.setattr("graphsep_spark.embedding.update.path_rows.MAX_TWO_STEP_WALKS", 0)
    full = gs.update(fitted, CURRENT_GRAPH)
    np.testing.assert_allclose(get_vectors_by_node(local), get_vectors_by_node(full), atol=1e-5)
    assert local.summary["approximated"] == full.summary["approximated"]


def test_update_inherits_direction_and_weights(tmp_path):
    rows = pd.DataFrame(CURRENT_GRAPH.edges, columns=["src", "dst"]).assign(weight=2.0)
    fitted = embed(rows, directed=True, weighted=True, dim=4)
    rows.loc[0, "weight"], rows.loc[5, ["src", "dst"]] = 6.0, rows.loc[5, ["dst", "src"]].tolist()
    updated = gs.update(fitted, rows)
    assert updated.summary["update"]["drift"] == pytest.approx(8 / (2 * len(rows) + 6))
    is_changed = (get_vectors_by_node(updated) != get_vectors_by_node(fitted)).any(axis=1)
    assert set(is_changed.index[is_changed]) == set(
        rows.loc[[0, 5], ["src", "dst"]].to_numpy().ravel()
    )
    undirected = gs.update(fitted, rows, directed=False).summary
    assert "update" not in undirected
    assert undirected["embedding"]["width"] == fitted.summary["embedding"]["width"]


@pytest.mark.parametrize("settings", [{}, {"representation": "adjacency", "preset": "paper"}])
@pytest.mark.parametrize("factor", [10, 1 / 7])
def test_update_is_invariant_to_weight_unit(settings, factor):
    edges = pd.DataFrame(CURRENT_GRAPH.edges, columns=["src", "dst"])
    edges["weight"] = np.random.default_rng(0).uniform(1, 5, len(edges))
    previous_edges = edges[~edges["dst"].isin(NEW_NODES)]
    fitted = embed(previous_edges, weighted=True, dim=4, **settings)
    rescaled = gs.update(fitted, previous_edges.assign(weight=previous_edges["weight"] * factor))
    assert rescaled.summary["update"]["drift"] == rescaled.summary["update"]["nodes_changed"] == 0
    assert get_vectors_by_node(rescaled).equals(get_vectors_by_node(fitted))

    expected = gs.update(fitted, edges)
    actual = gs.update(fitted, edges.assign(weight=edges["weight"] * factor))
    assert actual.summary["update"] == pytest.approx(expected.summary["update"], rel=1e-5)
    np.testing.assert_allclose(
        get_vectors_by_node(actual), get_vectors_by_node(expected), atol=1e-3
    )


def test_saved_model_is_independent_of_current_block_size(fitted_run, monkeypatch):
    expected = get_vectors_by_node(gs.update(fitted_run, CURRENT_GRAPH))
    monkeypatch.setattr("graphsep_spark.linalg.row_blocks.MIN_BLOCK_ROWS", 50)
    actual = get_vectors_by_node(gs.update(fitted_run, CURRENT_GRAPH))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_newer_model_format_raises(fitted_run):
    model_summary = fitted_run.summary["model"] | {"format_version": 99}
    newer_run = replace(fitted_run, summary=fitted_run.summary | {"model": model_summary})
    with pytest.raises(InputError, match="format version 99"):
        gs.update(newer_run, CURRENT_GRAPH)


def test_update_and_refit_in_place_preserve_space(tmp_path, capsys):
    out, edges = str(tmp_path / "run"), tmp_path / "edges.tsv"
    main(["embed", write_rows(edges, FITTED_GRAPH.edges), "--out", out, "--dim=8", "--export=csv"])
    fitted = gs.GraphletEmbedding.load(out).model_
    main(["update", out, write_rows(edges, CURRENT_GRAPH.edges), "--out", out])
    assert "18 added" in capsys.readouterr().out
    exported = pd.read_csv(f"{out}/embedding.csv", index_col=0).sort_index()
    assert np.array_equal(exported.to_numpy(np.float32), get_vectors_by_node(gs.open_result(out)))

    refitted = embed(edges, out, dim=8, export=["csv"])
    assert refitted.summary["space"]["kept"]
    assert "update" not in refitted.summary
    assert compute_transfer_accuracy(fitted, refitted) > 0.9
    aligned_vectors = get_vectors_by_node(refitted)
    assert get_vectors_by_node(embed(edges, out, dim=8, export=["csv"])).equals(aligned_vectors)
    assert (
        compute_transfer_accuracy(
            fitted, gs.update(out, [*CURRENT_GRAPH.edges, (9, 200), (19, 200)])
        )
        > 0.9
    )

    unaligned = embed(edges, out, dim=8, export=["csv"], new_space=True)
    assert get_vectors_by_node(unaligned).equals(get_vectors_by_node(embed(edges, dim=8)))
    assert compute_transfer_accuracy(fitted, unaligned) < 0.9


@pytest.mark.parametrize(
    ("graph", "settings", "reason"),
    [
        (CURRENT_GRAPH, {"dim": 5}, "--dim changed"),
        (FITTED_GRAPH, {"seed": 1}, "--seed changed"),
        (nx.relabel_nodes(CURRENT_GRAPH, "n{}".format), {}, "too few nodes"),
        (nx.gnm_random_graph(180, 600, seed=0), {}, "too unlike"),
    ],
)
def test_failed_alignment_is_reported(graph, settings, reason, tmp_path, caplog):
    base_settings = {"representation": "line", "dim": 4}
    embed(FITTED_GRAPH, tmp_path, **base_settings)
    refitted = embed(graph, tmp_path, **base_settings | settings)
    assert not refitted.summary["space"]["kept"]
    assert all(reason in text for text in (caplog.text, repr(refitted), refitted.report()))


def test_run_without_model_is_refitted_and_aligned(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "data/run-format-1", tmp_path / "old")
    previous_run, (network, _) = gs.open_result(tmp_path / "old"), generate_communities(8, 2)
    updated = gs.update(tmp_path / "old", nx.compose(network, nx.Graph([(0, 16), (1, 16)])))
    assert updated.summary["space"]["kept"]
    before = get_vectors_by_node(previous_run).to_numpy()
    after = get_vectors_by_node(updated).to_numpy()[:16]
    assert np.sum(normalize_rows(before) * normalize_rows(after), axis=1).mean() > 0.9


def test_update_requires_features_and_refits():
    features = {node: [node // 60, node % 2] for node in CURRENT_GRAPH}
    fitted = embed(FITTED_GRAPH, features=features, dim=4)
    with pytest.raises(InputError, match="--features"):
        gs.update(fitted, CURRENT_GRAPH)
    assert (
        compute_transfer_accuracy(fitted, gs.update(fitted, CURRENT_GRAPH, features=features)) > 0.9
    )


def test_corrupt_model_raises_and_preserves_run(tmp_path):
    embed(FITTED_GRAPH, tmp_path / "run", representation="line", dim=4)
    next((tmp_path / "run/factors.parquet").iterdir()).write_bytes(b"broken")
    with pytest.raises(CorruptionError, match="factors"):
        gs.update(tmp_path / "run", CURRENT_GRAPH, out=tmp_path / "run")
    assert len(gs.open_result(tmp_path / "run")["embedding"]) == len(FITTED_GRAPH)


@pytest.mark.release
def test_update_and_search_on_dask_match_local(fitted_run):
    local = gs.update(fitted_run, CURRENT_GRAPH)
    with start_dask_cluster() as cluster:
        remote = gs.update(fitted_run, CURRENT_GRAPH, dask=cluster.address)
        assert gs.similar(remote, dask=cluster.address).equals(gs.similar(local))
    assert get_vectors_by_node(remote).equals(get_vectors_by_node(local))


def test_saved_estimator_transforms_new_graph(fitted_run, tmp_path):
    model = gs.GraphletEmbedding(dim=8).fit(FITTED_GRAPH)
    expected = get_vectors_by_node(gs.update(fitted_run, CURRENT_GRAPH))
    model.save(tmp_path)
    with pytest.raises(InputError, match="holds a run"):
        model.save(tmp_path)
    loaded = gs.GraphletEmbedding.load(tmp_path)
    assert loaded.dim == 8
    for estimator in (model, loaded, pickle.loads(pickle.dumps(model))):
        assert np.array_equal(estimator.transform(CURRENT_GRAPH), expected)
        assert np.array_equal(estimator.embedding_, get_vectors_by_node(fitted_run))
    assert np.array_equal(
        gs.GraphletEmbedding.load(tmp_path, CURRENT_GRAPH).transform([[9]])[0], expected.loc[9]
    )


def test_fitted_pipeline_scores_unseen_nodes():
    model = make_pipeline(gs.GraphletEmbedding(FITTED_GRAPH, dim=8), LinearSVC(dual=False))
    model.fit([[node] for node in FITTED_GRAPH], [GROUPS[node] for node in FITTED_GRAPH])
    model.set_params(graphletembedding__graph=CURRENT_GRAPH)
    assert model.score([[node] for node in NEW_NODES], [GROUPS[node] for node in NEW_NODES]) > 0.9


def test_update_inherits_walk_pruning():
    network = generate_communities()[0]
    fitted = gs.run(network, representation="deepwalk", dim=4, max_work=1e5)
    updated = gs.update(fitted, [*network.edges, (0, 10_000)], max_work=1e12)
    assert fitted.summary["model"]["efforts"] == {
        "deepgraphlet0": {"walk_share": 0, "fan_out": None}
    }
    assert "factorize" not in updated.summary["timings"]
    assert sum("stops a walk" in line for line in updated.summary["approximated"]) == 1
