"""The stages of `graphsep plan`."""

from collections.abc import Iterator
from dataclasses import dataclass

from graphsep_spark.embedding import estimates as embedding
from graphsep_spark.embedding.edge_features import count_edge_features, get_directed_view_weights
from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.matrices.plan import (
    estimate_matrix_cost,
    is_available,
    partition_candidates,
    plan_matrix,
)
from graphsep_spark.embedding.matrices.representations import (
    DIFFUSION,
    GPMI,
    Representation,
    get_representation,
)
from graphsep_spark.embedding.unsupervised import (
    DEFAULT_VIEW_WEIGHTS,
    apply_default_round_limit,
    apply_default_top_k,
)
from graphsep_spark.graph.loading import read_network
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets import estimates as counting
from graphsep_spark.graphlets.catalog import GRAPHLET_NAMES, get_gdv_orbits
from graphsep_spark.graphlets.planner import RowPlan
from graphsep_spark.graphlets.stages import plan_five_node_counting, select_gdv_size
from graphsep_spark.pipeline.plan import PlanArguments
from graphsep_spark.prediction.labels.base_models import estimate_prediction_cost
from graphsep_spark.prediction.labels.votes import plan_vote_matrices
from graphsep_spark.prediction.links.estimates import estimate_link_cost
from graphsep_spark.results.result import Result
from graphsep_spark.results.run_context import open_run
from graphsep_spark.runtime.engine import Engine
from graphsep_spark.runtime.limits import INTERPRETER_BYTES
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.reading import FileSettings
from graphsep_spark.summary_records import SummaryFields

ASSUMED_CLASS_COUNT = 10


@dataclass(frozen=True)
class StageEstimate(SummaryFields):
    """Estimated work, memory and disk of one stage, and its approximation method."""

    stage: str
    work: int
    memory: int  # peak bytes, summed over all Python processes
    disk: int
    method: str


@dataclass(frozen=True)
class PlanSummary(SummaryFields):
    """The estimates of all stages."""

    plan: list[StageEstimate]
    bytes_per_node: dict[str, int]  # unpartitioned arrays of each process, excluding blocks


def plan(args: PlanArguments) -> Result:
    """Return estimates for the whole graph, which are upper bounds for a component."""
    with open_run(args) as run:
        network = read_network(run.resources, args.graph, args.select_settings(FileSettings))
        run.set_network(network)
        embedder = Embedder(
            run.resources, network.graph, args.select_settings(EmbeddingSettings), args.seed
        )
        stages = [
            *_estimate_counting_stages(embedder),
            *_estimate_embedding_stages(embedder, is_remote=args.dask is not None),
        ]
        if args.representation == "auto":
            stages += _estimate_prediction_stages(embedder, stages)
            stages += [_estimate_selection_stage(embedder), _estimate_link_stage(embedder)]
            stages += _estimate_adjacency_stages(embedder, args.graphlets)
        bytes_per_node = {
            "driver": counting.DRIVER_BYTES_PER_NODE,
            "driver with labels": counting.DRIVER_BYTES_PER_NODE + embedding.LABELS_BYTES_PER_NODE,
            "counting task": counting.TASK_BYTES_PER_NODE,
            "Dask worker": embedding.WORKER_BYTES_PER_NODE,
        }
        run.add_records(PlanSummary(stages, bytes_per_node))
    return run.result


def _build_stage(
    embedder: Embedder,
    name: str,
    cost: counting.ResourceEstimate | embedding.Cost,
    method: str = "exact",
    engine: Engine | None = None,
) -> StageEstimate:
    """Return a stage's row, with the memory of all processes that take part in it."""
    if isinstance(cost, counting.ResourceEstimate):
        memory, disk = (
            cost.compute_peak_memory(engine or embedder.resources.engine),
            cost.disk_bytes,
        )
    else:
        driver_bytes = counting.DRIVER_BYTES_PER_NODE * embedder.graph.node_count
        memory, disk = INTERPRETER_BYTES + driver_bytes + cost.memory, cost.disk
    return StageEstimate(name, int(cost.work), int(memory), int(disk), method)


def _estimate_counting_stages(embedder: Embedder) -> Iterator[StageEstimate]:
    """Yield the estimates of reading the graph and counting its orbits."""
    graph, resources = embedder.graph, embedder.resources
    inputs = graph, resources.engine, TaskBudget.from_limits(resources.limits)
    yield _build_stage(embedder, "read", counting.estimate_reading(*inputs))
    yield _build_stage(embedder, "orbits", counting.estimate_orbit_counts(*inputs))
    if graph.directed:
        yield _build_stage(embedder, "directed orbits", counting.estimate_directed_counts(*inputs))
    if embedder.settings.graphlet_size == 5:
        sample_rate, cost, engine = plan_five_node_counting(resources, graph, embedder.settings)
        method = f"sampled at {sample_rate:g}" if sample_rate else "exact"
        yield _build_stage(embedder, "5-node orbits", cost, method, engine)


def _estimate_embedding_stages(embedder: Embedder, is_remote: bool) -> Iterator[StageEstimate]:
    """Yield the estimates of the stages of `embed`."""
    is_auto = embedder.settings.representation == "auto"
    embedder = apply_default_round_limit(embedder) if is_auto else embedder
    settings, graph, dim = embedder.settings, embedder.graph, embedder.max_dim
    default_views = DEFAULT_VIEW_WEIGHTS | get_directed_view_weights(graph)
    names = [key.representation for key in default_views] if is_auto else [settings.representation]
    candidates = map(get_representation, names)
    representations = [entry for entry in candidates if is_available(entry, embedder.planner)]
    matrices = dict.fromkeys(candidate.base_matrix for candidate in representations)
    for matrix in matrices:
        matrix_embedder = apply_default_top_k(embedder, matrix) if is_auto else embedder
        planner = matrix_embedder.planner
        matrix_plan = plan_matrix(matrix, planner, settings.window, matrix_embedder.approximation)
        estimate = estimate_matrix_cost(
            matrix_plan, planner, TaskBudget.from_limits(planner.limits)
        )
        method = _describe_method(
            matrix_plan.base, matrix_plan.result, is_pruned=matrix_plan.pruned
        )
        yield _build_stage(embedder, f"matrix {matrix.name}", estimate, method)
        if is_auto and matrix == GPMI[1]:  # multiplied by the factor of gpmi0, not factorized
            continue
        entry_count = matrix_plan.result.kept_entries.sum(dtype=float)
        copy_count = matrix_plan.is_approximate + is_remote
        cost = embedding.estimate_onmtf_cost(
            graph.node_count, dim, entry_count, copy_count, is_remote, settings
        )
        yield _build_stage(embedder, f"ONMTF {matrix.name}", cost, f"width {dim}")
    if DIFFUSION in representations:
        cost = embedding.estimate_diffusion_cost(
            graph.node_count, graph.edge_count, dim, settings.window
        )
        yield _build_stage(embedder, "diffusion", cost, f"{settings.window} steps")
    role_feature_count = 3 * len(
        get_gdv_orbits(select_gdv_size(embedder.resources, graph, settings))
    )
    role_feature_count += count_edge_features(graph)
    width = dim * len(representations) + is_auto * role_feature_count
    slot_count = embedder.resources.thread_count
    cost = embedding.estimate_writing_cost(
        graph.node_count, width, 2 * dim * (len(matrices) - is_auto), slot_count
    )
    yield _build_stage(embedder, "write embedding", cost, f"width {width}")


def _estimate_matrices(
    embedder: Embedder, representations: list[Representation], stage_name: str, note: str = ""
) -> StageEstimate:
    """Return the estimate of building `representations` one after another."""
    planner, window = embedder.planner, embedder.settings.window
    plans = [plan_matrix(representation, planner, window) for representation in representations]
    budget = TaskBudget.from_limits(planner.limits)
    costs = [estimate_matrix_cost(matrix_plan, planner, budget) for matrix_plan in plans]
    total = counting.ResourceEstimate(
        sum(cost.work for cost in costs),
        max((cost.task_bytes for cost in costs), default=0),
        max((cost.driver_bytes for cost in costs), default=0),
        sum(cost.disk_bytes for cost in costs),
    )
    method = f"{sum(matrix_plan.is_approximate for matrix_plan in plans)} approximate{note}"
    return _build_stage(embedder, stage_name, total, method)


def _estimate_selection_stage(embedder: Embedder) -> StageEstimate:
    """Return the estimate of the candidate matrices whose homophily `run` measures."""
    candidates = partition_candidates(embedder.planner, embedder.settings.window)[0]
    name = f"with labels: {len(candidates)} matrices"
    return _estimate_matrices(embedder, candidates, name, "; ONMTF again for the shortlist")


def _estimate_prediction_stages(
    embedder: Embedder, embed_stages: list[StageEstimate]
) -> list[StageEstimate]:
    """Return the stages that `predict` adds to `embed_stages`, and the whole command's total."""
    vote_embedder, gpmi_matrices, *_ = plan_vote_matrices(embedder)
    cost = estimate_prediction_cost(embedder.graph, embedder.resources.limits, ASSUMED_CLASS_COUNT)
    method = f"for {ASSUMED_CLASS_COUNT} classes"
    added = [
        _estimate_matrices(vote_embedder, gpmi_matrices, "with labels: votes"),
        _build_stage(embedder, "with labels: predictions", cost, method),
    ]
    stages = [stage for stage in embed_stages if stage.stage != "write embedding"] + added
    work, disk_bytes = sum(stage.work for stage in stages), sum(stage.disk for stage in stages)
    peak_bytes = max(stage.memory for stage in stages)
    return [*added, StageEstimate("predict", work, peak_bytes, disk_bytes, f"in all, {method}")]


def _estimate_link_stage(embedder: Embedder) -> StageEstimate:
    cost = estimate_link_cost(embedder.resources, embedder.graph)
    return _build_stage(embedder, "links", cost, "in all, with default settings")


def _estimate_adjacency_stages(
    embedder: Embedder, graphlets: tuple[int, ...]
) -> Iterator[StageEstimate]:
    """Yield the estimate of `graphsep adjacency` for each graphlet."""
    planner = embedder.planner
    estimate_args = planner.graph, planner.engine, TaskBudget.from_limits(planner.limits)
    for graphlet, row_plan in planner.plan_adjacencies(graphlets, stored_fraction=0.5).items():
        estimate = counting.estimate_adjacencies(*estimate_args, {graphlet: row_plan})
        name = f"adjacency {graphlet} ({GRAPHLET_NAMES[graphlet]})"
        yield _build_stage(embedder, name, estimate, _describe_method(row_plan))


def _describe_method(*row_plans: RowPlan, is_pruned: bool = False) -> str:
    """Return the approximations in `row_plans` as text, or "exact"."""
    descriptions = [f"sampled at {row_plans[0].sample_rate:g}"] if row_plans[0].sample_rate else []
    descriptions += [f"{row_plans[0].fan_out} paths per hub"] if row_plans[0].fan_out else []
    descriptions += ["pruned walk"] if is_pruned else []
    descriptions += [f"top {row_plans[-1].top_k} per row"] if row_plans[-1].top_k else []
    return ", ".join(descriptions) or "exact"
