"""Training the link model on hidden edges, and summarizing which features set those apart."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from graphsep_spark.errors import InputError
from graphsep_spark.prediction.links.candidates import CANDIDATE, KINDS
from graphsep_spark.prediction.links.context import LinkContext
from graphsep_spark.prediction.links.edges import Edges
from graphsep_spark.prediction.links.examples import Examples, build_training_set, sample_rows
from graphsep_spark.prediction.links.features import CLOSED_GRAPHLETS
from graphsep_spark.prediction.links.fitting import fit_scorer
from graphsep_spark.prediction.links.model import LinkModel
from graphsep_spark.prediction.links.ranking import Ranker, ScoredBatch
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import Store, get_arrow, put_arrow
from graphsep_spark.summary_records import SummaryFields

NORMALIZATION_WIDTH = 80_000  # summed over the nodes whose candidates are scored to normalize
MAX_SHIFT = 1.0  # in log odds
TOO_FEW_TIMES = (
    "The edges first appear at fewer than three different times, which is too few to train on the"
    " past and test on the future. Give --time-column none."
)


@dataclass(frozen=True)
class GroupEffect(SummaryFields):
    """How a group of features separates hidden edges from the other candidates."""

    log_odds: float  # the difference of the means of the group's linear terms
    copies_by_edges: float | None = None  # the mean copies of the graphlet that a pair completes
    copies_by_others: float | None = None
    auc: float | None = None  # of that count alone


@dataclass(frozen=True)
class TrainingSummary(SummaryFields):
    """The candidates' model, why it was chosen, and the effect of each feature group."""

    section = "links"
    model: str
    model_reason: str
    drivers: dict[str, GroupEffect]


def get_trained_model(
    resources: Resources, context: LinkContext, edges: Edges
) -> tuple[LinkModel, TrainingSummary]:
    """Return the model of `edges` from the stage cache, which trains it if necessary."""
    stage = resources.run_stage("link-model", _store_model, context, edges)
    return LinkModel.from_table(get_arrow(stage.store, "model")), stage.metadata


def _store_model(
    resources: Resources, store: Store, context: LinkContext, edges: Edges
) -> TrainingSummary:
    model, summary = train_model(resources, context, edges)
    put_arrow(store, "model", model.to_table())
    return summary


def train_model(
    resources: Resources, context: LinkContext, edges: Edges
) -> tuple[LinkModel, TrainingSummary]:
    """Hide parts of `edges`, and fit a scorer for each kind of pair to find them again."""
    with resources.time_step("train"):
        if (result := build_training_set(context, edges)) is None:
            raise InputError(TOO_FEW_TIMES)
        examples, names, hit_rate = result
        if edges.is_temporal and not examples.y_true.any():
            raise InputError(
                "Each of the latest edges has a new node, so there is no link between known nodes"
                " to train on. Give --time-column none."
            )
        by_kind = [examples.select_kind(kind) for kind in range(len(KINDS))]
        arguments = names, edges.is_temporal, context.requested_model, context.seed
        fits = Workers(resources.thread_count).map(fit_scorer, by_kind, *arguments)
        groups, feature_names = map(list, zip(*names, strict=True))
        model, choice = (
            LinkModel(groups, feature_names, [fit[0] for fit in fits]),
            fits[CANDIDATE][1],
        )
        drivers = _measure_drivers(by_kind[CANDIDATE], model)
        model = _normalize_probabilities(context, edges, model, hit_rate * edges.count)
        return model, TrainingSummary(choice.model, choice.reason, drivers)


def _normalize_probabilities(
    context: LinkContext, edges: Edges, model: LinkModel, expected_count: float
) -> LinkModel:
    """Shift the log odds so that the probabilities of all candidates sum to `expected_count`.

    The model was fitted on sparser graphs than `edges`, where every path count is lower.
    """
    graph, rng = context.get_graph(edges), np.random.default_rng([context.seed, 4])
    rows, row_rates = sample_rows(graph, context.limits, NORMALIZATION_WIDTH, rng)
    rows = rows[(graph["degrees"][rows] > 0) | context.has_isolated_nodes]
    (batches,) = (
        Ranker(graph, model, 1, [_get_scores]).rank_candidates(context, rows).callback_results
    )
    sources, scores = map(np.concatenate, zip(*batches, strict=True))
    weights = 1 / row_rates[graph["rows"][sources]]

    def compute_excess(shift: float) -> float:
        return float(weights @ expit(scores + shift)) - expected_count

    if compute_excess(-MAX_SHIFT) < 0 < compute_excess(MAX_SHIFT):
        shift = brentq(compute_excess, -MAX_SHIFT, MAX_SHIFT, xtol=1e-3)
    else:
        shift = -MAX_SHIFT * np.sign(compute_excess(0))
    scorers = [
        replace(scorer, output_curve=scorer.output_curve + shift) for scorer in model.scorers
    ]
    return replace(model, scorers=scorers)


def _get_scores(batch: ScoredBatch) -> tuple[np.ndarray, np.ndarray]:
    return batch.sources, batch.scores[0]


def _measure_drivers(examples: Examples, model: LinkModel) -> dict[str, GroupEffect]:
    from sklearn.metrics import roc_auc_score

    y_true, weights = examples.y_true, examples.weights
    if y_true.all() or not y_true.any():
        return {}
    edge_shares, other_shares = (weights * mask / weights[mask].sum() for mask in (y_true, ~y_true))
    gaps = model.compute_contributions(examples.features @ edge_shares, CANDIDATE)
    drivers = {group: GroupEffect(gap) for group, gap in gaps.items()}
    for name, copies in zip(CLOSED_GRAPHLETS, examples.closed_counts, strict=True):
        means = float(copies @ edge_shares), float(copies @ other_shares)
        auc = float(roc_auc_score(y_true, copies, sample_weight=weights))
        drivers[name] = GroupEffect(gaps.get(name, 0.0), *means, auc)
    return drivers
