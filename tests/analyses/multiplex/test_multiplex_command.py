import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphsep_spark import multiplex
from graphsep_spark.errors import InputError, TooLargeError
from graphsep_spark.report import multiplex_section as multiplex_sections
from tests.analyses.helpers import build_section_with_chart
from tests.shared_data import DATA, needs_data

DUPLEX_ROWS = [("home", "a", "b"), ("work", "a", "b"), ("work", "b", "a")]


@needs_data
def test_aarhus_agrees_with_networkx(tmp_path):
    source = DATA / "multiplex-aarhus" / "multiplex.tsv.gz"
    rows = pd.read_csv(source, sep="\t", header=None).to_numpy()
    supra = nx.cartesian_product(
        nx.complete_graph(set(rows[:, 0])), nx.empty_graph(set(rows[:, 1:].flat))
    )
    supra.add_edges_from(((layer, u), (layer, v)) for layer, u, v in rows)
    result = multiplex(source, tmp_path)
    assert result.summary["multiplex"]["lambda_2"] == pytest.approx(nx.laplacian_spectrum(supra)[1])
    sweep = result["coupling_sweep"]
    assert len(sweep) == 25
    assert sweep.lambda_2.is_monotonic_increasing
    assert (sweep.lambda_2 <= np.minimum(sweep.weak_limit, sweep.strong_limit)).all()
    np.testing.assert_allclose(result["diffusion"].groupby("time").amount.sum(), 1)
    assert np.stack(result["multiplex_embedding"].vector).shape == (61, 8)
    assert (
        "No layer alone"
        in build_section_with_chart(multiplex_sections.build_multiplex_section, result).finding
    )


def test_diffusion_on_two_copies_of_an_edge():
    result = multiplex(DUPLEX_ROWS, dx=0.25, start_state=[("work", "b", 4.0)], diffusion_times=[2])
    within, between = np.exp(-2 * 2), np.exp(-2 * 0.25 * 2)
    amounts = result["diffusion"].set_index(["layer", "node"]).amount
    assert amounts["work", "b"] == pytest.approx((1 + within) * (1 + between))
    assert amounts["home", "b"] == pytest.approx((1 + within) * (1 - between))
    assert result.summary["multiplex"]["lambda_2"] == pytest.approx(0.5)
    assert result.summary["dropped"] == {"repeated_edges": 1}


@pytest.mark.parametrize(
    "names", [["2", "9", "10"], ["-0.5", "2.5", "10.5"], ["10", "9", "x"], ["1_12", "2_1", "3_1"]]
)
def test_layers_are_chained_by_value_if_all_are_numbers(names):
    result = multiplex([(name, "a", "b") for name in names[::-1]], layer_graph="chain", dx=0.1)
    assert result["layers"].layer.tolist() == names
    assert result.summary["multiplex"]["lambda_2"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("rows", "lambda_2"), [(DUPLEX_ROWS[:1], 2), ([("home", "a", "b"), ("work", "c", "d")], 0)]
)
def test_one_layer_and_disconnected_layers(rows, lambda_2):
    result = multiplex(rows)
    np.testing.assert_allclose(result["coupling_sweep"].lambda_2, lambda_2)
    assert not result.summary["multiplex"]["superdiffusive"]
    build_section_with_chart(multiplex_sections.build_multiplex_section, result)


def test_a_weight_threshold_applies():
    rows = [(1, "a", "b", 0.9), (1, "b", "c", 0.1), (2, "b", "c", 0.8)]
    assert multiplex(rows, min_weight=0.5)["layers"].edges.tolist() == [1, 1]
    with pytest.raises(InputError, match="Widen --min-weight"):
        multiplex(rows, min_weight=1)


def test_invalid_input_is_rejected():
    with pytest.raises(InputError, match="layer 'gym'"):
        multiplex(DUPLEX_ROWS, start_state=[("gym", "a", 1.0)])
    with pytest.raises(InputError, match="below"):
        multiplex(DUPLEX_ROWS, dx_min=5, dx_max=1)
    with pytest.raises(InputError, match="dx_max"):
        multiplex(DUPLEX_ROWS, dx_max=np.inf)
    with pytest.raises(TooLargeError, match="2,000 layers"):
        multiplex([(k, k, k + 1) for k in range(2000)])
