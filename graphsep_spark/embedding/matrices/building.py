"""The cached stage that builds a representation's matrix as row blocks."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from scipy import sparse

from graphsep_spark.embedding.matrices import pmi
from graphsep_spark.embedding.matrices.edge_matrices import (
    REVERSE_DIRECTION,
    compute_strengths,
    iter_edge_chunks,
)
from graphsep_spark.embedding.matrices.gdv import iter_similarity_rows, write_log_gdvs
from graphsep_spark.embedding.matrices.plan import (
    DEFAULT_APPROXIMATION,
    ApproximationOptions,
    MatrixPlan,
    check_matrix_memory,
    is_available,
    plan_matrix,
    plan_walk,
)
from graphsep_spark.embedding.matrices.representations import Representation
from graphsep_spark.embedding.matrices.rows import (
    ENTRIES_PER_CHUNK,
    RowSource,
    iter_strided_rows,
    write_matrix,
)
from graphsep_spark.embedding.matrices.walks import MAX_PUSHES, RandomWalk, write_transitions
from graphsep_spark.errors import InputError
from graphsep_spark.graph.graph import Graph
from graphsep_spark.graph.partitioning import TaskBudget
from graphsep_spark.graphlets.adjacency import AdjacencyCounter, prepare_counter
from graphsep_spark.graphlets.catalog import GRAPHLET_NAMES, GRAPHLET_SIZES
from graphsep_spark.graphlets.planner import Planner
from graphsep_spark.graphlets.sampling import Sampling
from graphsep_spark.graphlets.stages import create_planner, get_gdv_orbit_counts
from graphsep_spark.linalg.blocks import BlockMatrix
from graphsep_spark.runtime.resources import Resources
from graphsep_spark.settings.embedding import MatrixSettings
from graphsep_spark.storage.store import Store
from graphsep_spark.summary_records import Approximation, ApproximationNote

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RepresentationMatrix:
    """A stored representation matrix, and the approximations applied to it."""

    representation: Representation
    blocks: BlockMatrix
    nonzero_count: int
    summary_records: tuple[ApproximationNote, ...]
    key: str
    approximation: ApproximationOptions = DEFAULT_APPROXIMATION


@dataclass(frozen=True)
class _MatrixMetadata:
    """The cached result of the matrix stage."""

    boundaries: tuple[int, ...]
    candidate_count: int  # nonzero entries before top-k sparsification
    nonzero_count: int
    top_k: int | None
    transition_top_k: int | None  # set if a walk's transition matrix was sparsified
    pruned: bool


def build_matrix(
    resources: Resources,
    graph: Graph,
    representation: Representation,
    settings: MatrixSettings,
    seed: int,
    approximation: ApproximationOptions = DEFAULT_APPROXIMATION,
) -> RepresentationMatrix:
    """Build the matrix of `representation`, exactly if it fits the resource limits.

    Otherwise its `summary_records` describe each approximation.
    """
    representation, planner = representation.base_matrix, create_planner(resources, graph, settings)
    if representation.direction != "any" and not graph.directed:
        raise InputError(f"The representation {representation.name} requires --directed.")
    if not is_available(representation, planner):
        raise InputError(
            f"{representation.name} is empty, because the graph has no"
            f" {GRAPHLET_NAMES[representation.graphlet or 0]}. Choose another --representation."
        )
    plan = plan_matrix(representation, planner, settings.window, approximation)
    if representation.transform != "walk":  # share a cache key with an equal explicit top_k
        settings = replace(settings, top_k=plan.result.top_k or settings.top_k)
    # An exact matrix has no sampling, so its cache key does not depend on the seed.
    sampling = Sampling.from_rate(plan.base.sample_rate, seed)
    orbit_notes = (
        get_gdv_orbit_counts(resources, graph, settings)[1]
        if representation.graphlet is None
        else []
    )
    resources.reserve_storage(plan.result.size_bytes)
    stage_name = f"{'matrix' if approximation.stride == 1 else 'rows'}-{representation.name}"
    stage = resources.run_stage(
        stage_name, _compute_matrix, graph, representation, settings, sampling, approximation
    )
    notes = tuple(_list_approximations(plan, stage.metadata))
    symmetric = representation.direction == "any" and not notes and approximation.stride == 1
    blocks = BlockMatrix(stage.store, stage.metadata.boundaries, graph.node_count, symmetric)
    nonzero_count = stage.metadata.nonzero_count
    return RepresentationMatrix(
        representation, blocks, nonzero_count, (*notes, *orbit_notes), stage.key, approximation
    )


def _compute_matrix(
    resources: Resources,
    store: Store,
    graph: Graph,
    representation: Representation,
    settings: MatrixSettings,
    sampling: Sampling | None,
    approximation: ApproximationOptions,
) -> _MatrixMetadata:
    """Compute the matrix into `store` and return its metadata."""
    planner = create_planner(resources, graph, settings)
    plan = plan_matrix(representation, planner, settings.window, approximation)
    planner = replace(planner, engine=resources.select_engine(plan.work))
    budget = TaskBudget.from_limits(resources.limits, planner.engine)
    check_matrix_memory(plan, planner, budget)
    log.info("Building %s", representation.name)
    work_store, shift = store.get_child("work"), _get_pmi_shift(representation, settings)
    transition_top_k = None
    with resources.time_step("matrices"):
        is_walk = representation.transform == "walk"
        stride = 1 if is_walk else approximation.stride
        source = _build_base_source(resources, planner, plan, shift, sampling, work_store, stride)
        if is_walk:
            transitions = BlockMatrix(
                work_store.get_child("steps"), plan.base.compute_cuts(budget), graph.node_count
            )
            binary = representation.graphlet is not None and not _uses_edge_attributes(
                graph, representation
            )
            candidate_count, kept_count = write_transitions(
                transitions, planner.engine, source, binary, plan.base.top_k
            )
            transition_top_k = plan.base.top_k if kept_count < candidate_count else None
            plan = plan_walk(
                representation, plan.base, kept_count, planner, settings.window, approximation
            )
            walk = RandomWalk(transitions, kept_count, settings.window, shift, budget)
            iter_ratios = walk.iter_pruned_ratios if plan.pruned else walk.iter_exact_ratios
            source = partial(iter_strided_rows, iter_ratios, graph.node_count, approximation.stride)
        matrix = BlockMatrix(store, plan.result.compute_cuts(budget), graph.node_count)
        ppmi, top_k = representation.transform != "none", plan.result.top_k
        progress_label = f"Building {representation.name}"
        candidate_count, kept_count = write_matrix(
            matrix, planner.engine, source, top_k, progress_label, ppmi
        )
    work_store.clear()
    return _MatrixMetadata(
        matrix.boundaries, candidate_count, kept_count, top_k, transition_top_k, plan.pruned
    )


def _uses_edge_attributes(graph: Graph, representation: Representation) -> bool:
    """Return whether the matrix uses edge direction or weights, as only graphlet 0 does."""
    return representation.graphlet == 0 and (graph.weighted or representation.direction != "any")


def _get_pmi_shift(representation: Representation, settings: MatrixSettings) -> float:
    if settings.shift is None and settings.preset and representation.transform == "gpmi":
        graphlet_size = GRAPHLET_SIZES[representation.graphlet or 0]
        return graphlet_size / (graphlet_size - 1)
    return settings.shift or 1.0


def _build_base_source(
    resources: Resources,
    planner: Planner,
    plan: MatrixPlan,
    shift: float,
    sampling: Sampling | None,
    work_store: Store,
    stride: int,
) -> RowSource:
    """Return a row source of GDV similarities, graphlet counts, or their PMI ratios."""
    graph, graphlet = planner.graph, plan.representation.graphlet
    if graphlet is None:
        candidate_count = int(plan.base.entries[0])
        write_log_gdvs(
            work_store, get_gdv_orbit_counts(resources, graph, planner.settings)[0], candidate_count
        )
        return partial(
            iter_strided_rows,
            partial(iter_similarity_rows, work_store, candidate_count),
            graph.node_count,
            stride,
        )
    is_gpmi, direction = plan.representation.transform == "gpmi", plan.representation.direction
    if _uses_edge_attributes(graph, plan.representation):
        source = partial(iter_edge_chunks, graph, direction)
        sides = {pmi.ROW_SCALES: direction, pmi.COLUMN_SCALES: REVERSE_DIRECTION[direction]}
        for name, side in sides.items() if is_gpmi else ():
            strengths = compute_strengths(graph, planner.engine, side)
            work_store.put(name, pmi.compute_pmi_scales(strengths, shift))
    else:
        budget = TaskBudget.from_limits(resources.limits, planner.engine)
        counter = prepare_counter(
            graph, planner.engine, [graphlet], budget, sampling, plan.base.fan_out
        )
        source = partial(_iter_count_rows, counter)
        if is_gpmi:
            row_sums = planner.get_row_sums(graphlet) if graphlet else graph.degrees
            work_store.put(pmi.ROW_SCALES, pmi.compute_pmi_scales(row_sums, shift))
    return partial(pmi.iter_pmi_ratios, source, work_store) if is_gpmi else source


def _iter_count_rows(counter: AdjacencyCounter, span: slice) -> Iterator[sparse.csr_array]:
    for _, matrices in counter.iter_row_batches(span, max_entries=ENTRIES_PER_CHUNK):
        yield from matrices.values()


def _list_approximations(
    plan: MatrixPlan, metadata: _MatrixMetadata
) -> Iterator[ApproximationNote]:
    representation, name = plan.representation, plan.representation.name
    if representation.graphlet is None and plan.base.entries[0] < metadata.boundaries[-1]:
        yield Approximation.NEAREST_GDVS(name=name, nodes=int(plan.base.entries[0]))
    if rate := plan.base.sample_rate:
        is_walk = representation.transform == "walk"
        kind = Approximation.BINARIZED_SAMPLE if is_walk else Approximation.SAMPLED_MATRIX
        yield kind(name=name, rate=rate)
    if plan.base.fan_out:
        yield Approximation.LIMITED_HUB_FAN_OUT(name=name, fan_out=plan.base.fan_out)
    if metadata.transition_top_k:
        yield Approximation.SPARSIFIED_TRANSITIONS(name=name, top_k=metadata.transition_top_k)
    if metadata.pruned:
        yield Approximation.PRUNED_WALK(name=name, pushes=MAX_PUSHES)
    if metadata.nonzero_count < metadata.candidate_count:
        dropped_fraction = 1 - metadata.nonzero_count / metadata.candidate_count
        yield Approximation.SPARSIFIED_MATRIX(
            name=name, top_k=metadata.top_k, share=dropped_fraction
        )
