"""Fit the base models for every query: ridge regressions, label spreading and LINK."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from graphsep_spark.embedding.estimates import Cost
from graphsep_spark.embedding.matrices.edge_matrices import (
    AdjacencyReader,
    TransitionReader,
    compute_mean_weight,
    sum_rows,
)
from graphsep_spark.evaluation.folds import sample_rows
from graphsep_spark.evaluation.plan import MIN_SAMPLE_SIZE
from graphsep_spark.graph.graph import Graph
from graphsep_spark.linalg.grid import MAX_BROADCAST_ROWS, Grid
from graphsep_spark.linalg.row_blocks import RowBlocks
from graphsep_spark.prediction.labels import ridge
from graphsep_spark.prediction.labels.adjacency_svm import AdjacencySvm
from graphsep_spark.prediction.labels.basis import StructuralBasis
from graphsep_spark.prediction.labels.features import (
    LINK,
    RESIDUALS,
    SPREADING,
    LabelFeatures,
    PropagatedModel,
)
from graphsep_spark.prediction.labels.inputs import PredictionInputs, select_workers
from graphsep_spark.prediction.labels.propagation import (
    SOLVER_ARRAY_COUNT,
    Propagator,
    Solver,
    choose_batch_columns,
)
from graphsep_spark.prediction.labels.queries import INNER_FOLD_COUNT, QuerySet, build_column
from graphsep_spark.prediction.labels.spreading import (
    LabelSpreading,
    ResidualSpreading,
    estimate_mixing_steps,
)
from graphsep_spark.prediction.labels.votes import VoteMatrixBlock
from graphsep_spark.runtime.limits import Limits
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.runtime.workers import Workers
from graphsep_spark.storage.store import MemoryStore, Store
from graphsep_spark.summary_records import Approximation, SummaryRecord

SHARE_FLOOR = 0.05  # relative to the mean class frequency
MAX_PATTERN_COLUMNS = 450
SCORE_BYTES = 4 * 6  # of spreading and LINK, for one node and class
PRODUCT_STEPS_PER_WORK_UNIT = 32  # --max-work counts steps of graphlet counting


@dataclass(frozen=True)
class PropagationBudget:
    """Iteration limits of label spreading and LINK."""

    spreading_steps: int
    link_penalty: float
    link_iterations: tuple[int, ...]


FULL_BUDGET, REDUCED_BUDGET = (
    PropagationBudget(40, 0.05, (8, 30)),
    PropagationBudget(16, 0.5, (10,)),
)
MAX_FULL_BUDGET_STEPS = 2e9  # of one product with all queries' label columns


def fit_base_models(
    resources: Resources, inputs: PredictionInputs, query_set: QuerySet, max_nodes: int, seed: int
) -> tuple[LabelFeatures, list[SummaryRecord]]:
    """Fit the base models of all queries. The ridges train on at most `max_nodes` nodes."""
    workers = select_workers(resources, inputs.space.node_count)
    pattern_matrices = _select_pattern_matrices(inputs, query_set)
    width = 3 * inputs.space.count_columns(inputs.space.views)
    width += 3 * len(inputs.aggregates.columns) if inputs.aggregates else 0
    width += len(pattern_matrices) * (query_set.class_count + 1) * (query_set.groups.max() + 1)
    max_nodes = min(max_nodes, max(resources.limits.sample_bytes // (4 * width), MIN_SAMPLE_SIZE))
    nodes = query_set.sample_labeled_nodes(max_nodes, seed)
    labeled_count, records = np.count_nonzero(query_set.groups >= 0), list[SummaryRecord]()
    if len(nodes) < labeled_count:
        records.append(Approximation.RIDGE_SAMPLE(nodes=len(nodes)))
    with resources.time_step("ridge"):
        graph, space = inputs.graph, inputs.space
        (sample,) = workers.gather_values([space.collect_sample(workers, space.views, nodes)])
        features = LabelFeatures(
            query_set,
            space,
            StructuralBasis.fit(sample, inputs.gdv_orbits, bool(graph and graph.directed)),
            inputs.list_gdv_names(),
            inputs.aggregates,
            inputs.vote_matrices,
            pattern_matrices,
            mean_edge_weight=float(compute_mean_weight(graph, resources.engine)) if graph else 1.0,
            share_floor=float(SHARE_FLOOR * query_set.targets.nnz / labeled_count)
            / query_set.class_count,
        )
        del sample
        features, residuals = _fit_ridges(resources, workers, features, nodes)
        if query_set.task == "multiclass":
            features = _add_self_training(workers, features, seed)
    if graph is None:
        return features, records
    with resources.time_step("spread labels"):
        propagated, skipped = _propagate_labels(resources, workers, inputs, query_set, residuals)
    if skipped:
        records.append(Approximation.SKIPPED_LABEL_FEATURES(names=", ".join(skipped)))
    return replace(features, propagated=propagated), records


def _select_pattern_matrices(inputs: PredictionInputs, query_set: QuerySet) -> list[int]:
    """Return the indices of the vote matrices whose patterns are regressors: all or none."""
    class_count, matrix_count = query_set.class_count, len(inputs.vote_matrices)
    has_all_classes = all(len(query.classes) == class_count for query in query_set.queries)
    is_affordable = has_all_classes and class_count * matrix_count <= MAX_PATTERN_COLUMNS
    return list(range(matrix_count)) * (is_affordable and query_set.task != "regression")


def _fit_ridges(
    resources: Resources, workers: Workers, features: LabelFeatures, nodes: np.ndarray
) -> tuple[LabelFeatures, list[sparse.csr_array]]:
    """Return `features` with ridges fitted to `nodes`, and a regression's residuals by query."""
    query_set, basis = features.query_set, features.basis
    blocks = workers.map(
        _read_ridge_sample, features.space.group_by_block(nodes), workers.broadcast_value(features)
    )
    node_columns = np.concatenate([columns for columns, _ in blocks])
    group_votes = np.concatenate([votes for _, votes in blocks], axis=1)
    del blocks
    is_graphlet = [features.vote_matrices[i].graphlet > 0 for i in features.pattern_matrices]
    pattern_needs_graphlets = np.repeat(np.array(is_graphlet, bool), query_set.class_count)
    has_graph = bool(features.vote_matrices)
    families = [ridge.define_structural_family(basis, pattern_needs_graphlets, has_graph)]
    if features.aggregates:
        families += ridge.define_attribute_families(features.attribute_columns, len(basis.groups))
    fitters = [ridge.RidgeFitter.from_sample(family, node_columns) for family in families]
    sample_targets = query_set.targets[nodes].tocsc()

    def fit_query(query_index: int) -> list[ridge.RidgeFit]:
        query = query_set.queries[query_index]
        targets = sample_targets[:, query.classes].toarray(order="C")
        patterns = np.empty((len(nodes), 0), np.float32)
        if features.pattern_matrices:
            votes = np.tensordot(query.is_visible[:-1].astype(np.float32), group_votes, 1)
            patterns = ridge.compute_vote_patterns(votes, query.prior)
        is_visible = query.is_visible[query_set.groups[nodes]]
        return [fitter.fit(is_visible, targets, patterns) for fitter in fitters]

    fits = Workers(resources.thread_count).map(
        fit_query, range(len(query_set.queries)), label="Ridge regressions"
    )
    residuals = []
    for index, family in enumerate(families):
        if query_set.task == "regression" and family.models[0].key == ridge.RESIDUAL_RIDGE:
            for query, query_fits in zip(query_set.queries, fits, strict=True):
                predicted = query.prior + query_fits[index].predict(node_columns)[0]
                errors = (sample_targets.toarray() - predicted)[:, 0]
                residuals.append(build_column(errors, nodes, len(query_set.groups)))
    return replace(features, ridge_families=families, ridge_fits=fits), residuals


def _add_self_training(workers: Workers, features: LabelFeatures, seed: int) -> LabelFeatures:
    """Return `features` with one more ridge family, if the teacher's is among them."""
    for family_index, family in enumerate(features.ridge_families):
        if ridge.TEACHER_RIDGE in (keys := [model.key for model in family.models]):
            nodes = sample_rows(
                np.arange(features.space.node_count), ridge.SELF_TRAINING_ROWS, seed
            )
            blocks = features.space.group_by_block(nodes)
            columns = workers.map(_read_ridge_columns, blocks, workers.broadcast_value(features))
            model = ridge.RidgeModel("ridge/components/self_training", ridge.SELF_TRAINING_PENALTY)
            student = replace(family, models=[model])
            fitter = ridge.RidgeFitter.from_sample(student, np.concatenate(columns))
            teacher_index = keys.index(ridge.TEACHER_RIDGE)
            fits = [
                [*fits, fitter.fit_pseudo_labels(fits[family_index], teacher_index)]
                for fits in features.ridge_fits
            ]
            families = [*features.ridge_families, student]
            return replace(features, ridge_families=families, ridge_fits=fits)
    return features


def _read_ridge_columns(block: tuple[slice, np.ndarray], features: LabelFeatures) -> np.ndarray:
    return features.read_node_columns(*block)[0]


def _read_ridge_sample(
    block: tuple[slice, np.ndarray], features: LabelFeatures
) -> tuple[np.ndarray, np.ndarray]:
    """Return a block's ridge columns, and its (groups, nodes, matrices, classes + 1) votes."""
    (span, rows), query_set = block, features.query_set
    group_count, classes = query_set.groups.max() + 1, np.arange(query_set.class_count)
    shape = group_count, len(rows), len(features.pattern_matrices), len(classes) + 1
    votes, group_slots = np.empty(shape, np.float32), np.r_[np.arange(group_count), -1]
    for offset, index in enumerate(features.pattern_matrices):
        matrix = VoteMatrixBlock.from_matrix(features.vote_matrices[index], span, query_set)
        counts = matrix.count_votes(rows + span.start, group_slots, classes)
        votes[:, :, offset] = counts.transpose(1, 0, 2)
    return _read_ridge_columns(block, features), votes


def _propagate_labels(
    resources: Resources,
    workers: Workers,
    inputs: PredictionInputs,
    query_set: QuerySet,
    residuals: Sequence[sparse.csr_array],
) -> tuple[list[PropagatedModel], list[str]]:
    """Return spreading and LINK on each network, and the groups that `--max-work` excludes."""
    limits, node_count, concurrency = resources.limits, len(query_set.groups), 1
    if node_count <= MAX_BROADCAST_ROWS:  # one product is too small to share between threads
        workers, concurrency = Workers(1), workers.slot_count
    propagator = Propagator(workers, query_set, _get_batch_bytes(limits), concurrency)
    assert inputs.graph is not None
    graphs = dict(inputs.networks) or {"": inputs.graph}
    column_count = sum(len(query.classes) + 1 for query in query_set.queries)
    cell_count = sum(len(query.nodes) * len(query.classes) for query in query_set.queries)
    store: Store = MemoryStore()
    if (size := SCORE_BYTES * cell_count * len(graphs)) > limits.sample_bytes or workers.is_remote:
        resources.reserve_storage(size)
        store = resources.workspace.get_child("scratch/propagated")
    models, skipped = list[PropagatedModel](), dict[str, None]()

    def add_model(
        group: str, network: str, solver: Solver, targets: Sequence | None = None
    ) -> None:
        scores = propagator.propagate_labels(solver, store.get_child(str(len(models))), targets)
        models.append(PropagatedModel(group, network, scores))

    def load_inverse_roots(graph: Graph, power: int) -> RowBlocks:
        read_rows = partial(_compute_inverse_roots, graph, power)
        return RowBlocks.from_function(workers, (node_count, 1), read_rows)

    for network, graph in graphs.items():
        product_steps = (2.0 * graph.edge_count + node_count) * column_count
        is_full = product_steps <= MAX_FULL_BUDGET_STEPS and query_set.task != "multilabel"
        budget = FULL_BUDGET if is_full else REDUCED_BUDGET
        max_products = PRODUCT_STEPS_PER_WORK_UNIT * limits.max_work / product_steps
        grid = Grid.from_matrix(workers, TransitionReader(graph))
        step_count = estimate_mixing_steps(grid, budget.spreading_steps)
        if step_count > max_products:
            skipped[SPREADING] = None
        else:
            operands = grid, load_inverse_roots(graph, 1), step_count
            add_model(SPREADING, network, LabelSpreading(*operands))
            if residuals:
                add_model(RESIDUALS, network, ResidualSpreading(*operands), residuals)
            del operands
        if query_set.task == "regression":
            continue
        if step_count + 2 * budget.link_iterations[-1] > max_products:
            skipped[LINK] = None
        else:
            grid = Grid.from_matrix(workers, AdjacencyReader(graph))
            norms = load_inverse_roots(graph, 2)
            svm = AdjacencySvm(grid, norms, budget.link_penalty, budget.link_iterations)
            add_model(LINK, network, svm)
    return models, list(skipped)


def _get_batch_bytes(limits: Limits) -> int:
    return min(limits.free_bytes, limits.driver_bytes) // 4


def estimate_prediction_cost(graph: Graph, limits: Limits, class_count: int) -> Cost:
    """Return the cost of spreading and LINK if every node is labeled: two queries per fold."""
    node_count = graph.node_count
    product_steps = (2.0 * graph.edge_count + node_count) * 2 * INNER_FOLD_COUNT * (class_count + 1)
    budget = FULL_BUDGET if product_steps <= MAX_FULL_BUDGET_STEPS else REDUCED_BUDGET
    product_count = budget.spreading_steps + 2 * budget.link_iterations[-1]
    batch_columns = choose_batch_columns(node_count, _get_batch_bytes(limits))
    sample_bytes = min(limits.sample_bytes, 4 * 512 * node_count)  # float32 vectors of about 512
    return Cost(
        product_steps * product_count / PRODUCT_STEPS_PER_WORK_UNIT,
        SOLVER_ARRAY_COUNT * 4 * node_count * batch_columns + 2 * sample_bytes,
        2 * SCORE_BYTES * node_count * class_count,
    )


def _compute_inverse_roots(graph: Graph, power: int, span: slice) -> np.ndarray:
    """Return `sum(weight ** power) ** -0.5` of each row in `span`, or 1 for an empty row."""
    sums = sum_rows(graph.read_edge_rows(span).power(power))
    return np.where(sums > 0, sums, 1)[:, None] ** -0.5
