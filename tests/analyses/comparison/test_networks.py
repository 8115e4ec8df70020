import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import euclidean
from scipy.stats import spearmanr

import graphsep_spark as gs
from graphsep_spark.cli.main import main
from graphsep_spark.errors import InputError
from tests.full_results import count
from tests.networks import write_rows

NETWORKS = [
    nx.powerlaw_cluster_graph(90, 3, 0.6, seed=0),
    nx.powerlaw_cluster_graph(120, 3, 0.6, seed=1),
    nx.random_geometric_graph(100, 0.25, seed=0),
]
ORBITS = {"gcd11": [0, 1, 2, *range(4, 12)], "gcd73": range(73)}


def compute_reference_gcd(first, second, measure):
    def compute_upper_triangle(network):
        counts = gs.count_orbits(network, graphlet_size=5)[[f"o{k}" for k in ORBITS[measure]]]
        matrix = spearmanr(np.vstack([counts, np.ones(counts.shape[1])])).statistic
        return matrix[np.triu_indices_from(matrix, 1)]

    return euclidean(compute_upper_triangle(first), compute_upper_triangle(second))


def test_distances_between_edge_files(tmp_path, capsys):
    files = [write_rows(tmp_path / f"<i>{k}", network.edges) for k, network in enumerate(NETWORKS)]
    main(["compare", *files, "--out", str(tmp_path / "out")])
    result = gs.open_result(tmp_path / "out")
    table = result["distances"].set_index(["first", "second"])
    for measure in ORBITS:
        for i, j in ((0, 1), (0, 2), (1, 2)):
            expected = compute_reference_gcd(NETWORKS[i], NETWORKS[j], measure)
            assert table[measure][files[i], files[j]] == pytest.approx(expected)
        first_to_last = result.summary["comparison"]["gcd"][measure]
        assert first_to_last == table[measure][files[0], files[2]]
    printed = capsys.readouterr().out
    for (first, second), row in table.iterrows():
        assert f"{first} to {second}: GCD-11 {row.gcd11:.3f}, GCD-73 {row.gcd73:.3f}" in printed
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert page.count("<figcaption") == 3 * 2 + 4 and "<i>" not in page


def test_distance_requires_exact_counts():
    four, five = count(NETWORKS[0]), count(NETWORKS[2], graphlet_size=5)
    expected = {
        "gcd11": pytest.approx(compute_reference_gcd(*NETWORKS[::2], "gcd11")),
        "gcd73": None,
    }
    assert gs.compare(four, five).summary["comparison"]["gcd"] == expected
    sampled = count(NETWORKS[0], graphlet_size=5, sample_rate=0.5)
    assert gs.compare(sampled, five).summary["comparison"]["gcd"] == expected
    estimated = count(NETWORKS[0], sample_rate=0.5)
    assert "needs exact orbit counts" in repr(gs.compare(estimated, estimated))


def test_distance_is_defined_for_constant_orbits():
    distances = gs.compare([(1, 2)], nx.complete_graph(3)).summary["comparison"]["gcd"]
    assert 0 < distances["gcd11"] < distances["gcd73"]


def test_unused_weights_warn_and_missing_path_raises(tmp_path):
    with pytest.warns(gs.UnusedInputWarning):
        result = gs.compare(NETWORKS[0], nx.karate_club_graph())
    assert "New run: The input has edge weights" in repr(result) and result.report()
    with pytest.raises(InputError, match="no run folder or network"):
        gs.compare(NETWORKS[0], tmp_path / "missing.tsv")


def test_compare_series_of_runs():
    groups = {node: node // 20 for node in range(60)}
    networks = [nx.planted_partition_graph(3, 20, 0.4, p, seed=0) for p in (0.02, 0.1, 0.3)]
    fast_settings = {"dim": 4, "representation": "line", "folds": 2, "trees": 2}
    runs = [gs.run(network, groups, **fast_settings) for network in networks]
    result = gs.compare(runs[0], count(networks[1]), more=runs[1:])
    series = result.summary["comparison"]["series"]
    edges, scores = [n.size() for n in networks], [r.summary["evaluation"] for r in runs]
    assert series["graphlets"]["edge"] == [edges[0], edges[1], *edges[1:]]
    first, *later = (score["linear_svm"]["f1"] for score in scores)
    assert series["f1"]["linear_svm"] == [first, None, *later]
    assert series["homophily"]["gpmi0"][0] > series["homophily"]["gpmi0"][3]
    assert result.summary["comparison"]["graphlets"]["edge"]["new"] == edges[2]
    for caption in ("Copies of each graphlet", "Homophily of the adjacency", "Weighted F1."):
        assert f'<figcaption class="caption">{caption}' in result.report()
