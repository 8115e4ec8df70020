"""Choose the matrices whose homophily is measured, and each fold's candidate views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphsep_spark.embedding.embedder import Embedder
from graphsep_spark.embedding.matrices.building import RepresentationMatrix
from graphsep_spark.embedding.matrices.plan import choose_screening_options, partition_candidates
from graphsep_spark.embedding.matrices.representations import (
    DEEPGRAPHLET,
    DIRECTED_GPMI,
    GPMI,
    get_matrix_representation,
    get_representation,
)
from graphsep_spark.embedding.unsupervised import build_nonempty_matrices, make_single_view_key
from graphsep_spark.embedding.views import GDV_FEATURES, VIEW_KINDS, ViewKey
from graphsep_spark.errors import InputError
from graphsep_spark.factorize.dimension import DEFAULT_DIM
from graphsep_spark.selection.homophily import HomophilyScores
from graphsep_spark.settings.embedding import EmbeddingSettings
from graphsep_spark.settings.selection import SelectionSettings
from graphsep_spark.summary_records import Approximation, SummaryRecord

ViewGroups = list[list[ViewKey]]  # at most one view per group is selected

DEEPWALK = DEEPGRAPHLET[0].name
# Always shortlisted: on heterophilic graphs, homophily is a poor predictor of F1.
DEFAULT_CANDIDATES = (
    DEEPWALK,
    GPMI[1].name,
    GPMI[0].name,
    *(matrix_spec.name for matrix_spec in DIRECTED_GPMI),
)
DOUBLE_DIM_MIN_NODES = 5000  # from this size, the DeepWalk matrix gets twice the default dim


@dataclass(frozen=True)
class CandidateViews:
    """The candidate view groups of each node set, and the maximum number of views to fuse."""

    groups_by_set: list[ViewGroups]  # per training fold, and last for all labeled nodes
    max_views: int = 1
    scored_views: Sequence[ViewKey] = ()  # embedded and scored even if no node set can select them

    @property
    def view_keys(self) -> list[ViewKey]:
        selectable = (key for groups in self.groups_by_set for group in groups for key in group)
        return sorted({*selectable, *self.scored_views}, key=str)


def resolve_selection_method(
    embedding_settings: EmbeddingSettings, settings: SelectionSettings
) -> str:
    """Return `fixed`, `paper`, or the value of `settings.selection`."""
    if embedding_settings.representation != "auto" and settings.selection != "grid":
        return "fixed"
    is_paper = embedding_settings.preset == "paper" and settings.selection == "fuse"
    return "paper" if is_paper else settings.selection


def build_candidate_matrices(
    embedder: Embedder, settings: SelectionSettings, labeled_count: int
) -> tuple[dict[str, RepresentationMatrix], list[SummaryRecord]]:
    """Build the requested representation, the `candidates`, or all matrices within the budget.

    If homophily is only used for shortlisting, an expensive matrix gets a sample of its rows.
    """
    if embedder.settings.representation != "auto":
        return embedder.build_matrices([get_representation(embedder.settings.representation)]), []
    if settings.candidates:
        requested = [
            get_matrix_representation(name, "--candidates") for name in settings.candidates
        ]
        if non_empty := build_nonempty_matrices(embedder, requested):
            return non_empty, []
        raise InputError("Every matrix in --candidates is empty for this network. Choose others.")
    planner, window = embedder.planner, embedder.settings.window
    affordable, expensive = partition_candidates(planner, window)
    approximations = {}
    summary_records: list[SummaryRecord] = []
    if resolve_selection_method(embedder.settings, settings) == "fuse":
        approximations = {
            matrix_spec.name: choose_screening_options(matrix_spec, planner, window, labeled_count)
            for matrix_spec in affordable
        }
    if expensive:
        summary_records.append(
            Approximation.SKIPPED_CANDIDATES(
                names=", ".join(matrix_spec.name for matrix_spec in expensive)
            )
        )
    if strides := {
        name: options.stride for name, options in approximations.items() if options.stride > 1
    }:
        names, stride = ", ".join(strides), max(strides.values())
        summary_records.append(Approximation.SAMPLED_HOMOPHILY(names=names, stride=stride))
    return embedder.build_matrices(affordable, approximations), summary_records


def build_full_matrices(
    embedder: Embedder, matrices: dict[str, RepresentationMatrix], view_keys: list[ViewKey]
) -> dict[str, RepresentationMatrix]:
    """Return `matrices`, with the row-sampled ones that `view_keys` need rebuilt in full."""
    required_names = {view_key.representation for view_key in view_keys}
    sampled = [
        matrix
        for name, matrix in matrices.items()
        if name in required_names and matrix.approximation.stride > 1
    ]
    approximations = {
        matrix.representation.name: replace(matrix.approximation, stride=1) for matrix in sampled
    }
    return matrices | embedder.build_matrices(
        (matrix.representation for matrix in sampled), approximations
    )


def build_candidate_views(
    embedder: Embedder,
    settings: SelectionSettings,
    scores_by_set: list[HomophilyScores],
    extra_views: list[ViewKey],
) -> CandidateViews:
    """Return each node set's candidates from its homophily. Fusion also gets `extra_views`."""
    embedding_settings, node_count = embedder.settings, embedder.graph.node_count
    method = resolve_selection_method(embedding_settings, settings)
    if method == "fuse":
        use_double_dim = embedding_settings.dim is None and node_count >= DOUBLE_DIM_MIN_NODES
        use_double_dim &= (
            embedder.estimate_onmtf_bytes(2 * DEFAULT_DIM)
            <= embedder.resources.limits.free_bytes / 2
        )
        shortlist_size = settings.shortlist + len(DIRECTED_GPMI) * embedder.graph.directed
        shortlists = (build_shortlist(scores, shortlist_size) for scores in scores_by_set)
        groups_by_set = [
            build_fusion_groups(names, 2 * DEFAULT_DIM if use_double_dim else None)
            for names in shortlists
        ]
        return CandidateViews(
            [groups + [[view_key] for view_key in extra_views] for groups in groups_by_set],
            settings.max_parts,
        )
    if method == "grid":
        dims = [dim for dim in settings.grid_dims if dim < node_count]
        if min(dims, default=0) < 1:
            raise InputError(
                f"--grid-dims must be positive and include a value below the node count, "
                f"{node_count:,}; got {list(settings.grid_dims)}."
            )
        grid = [ViewKey(name, dim) for name in list_non_empty(scores_by_set[0]) for dim in dims]
        return CandidateViews([[grid]] * len(scores_by_set))
    views = {
        name: make_single_view_key(name, embedding_settings)
        for name in list_non_empty(scores_by_set[0])
    }
    groups_by_set = [[[views[select_by_homophily(scores)]]] for scores in scores_by_set]
    return CandidateViews(groups_by_set, scored_views=[*views.values()] * (method == "paper"))


def list_non_empty(homophily_scores: HomophilyScores) -> list[str]:
    """Return the representations with non-zero coverage, or all of them if there is none."""
    non_empty = [name for name, scores in homophily_scores.items() if scores["coverage"]]
    return non_empty or list(homophily_scores)


def select_by_homophily(homophily_scores: HomophilyScores) -> str:
    """Return the representation with the highest weighted node homophily."""
    return max(
        list_non_empty(homophily_scores),
        key=lambda name: homophily_scores[name]["weighted_node_homophily"],
    )


def build_shortlist(homophily_scores: HomophilyScores, max_size: int) -> list[str]:
    """Return `DEFAULT_CANDIDATES`, then the best by weighted node homophily plus weighted GSI.

    Node homophily favors the sparsest matrices; the GSI, a nearest-neighbor score, does not. Raw
    counts rank last, because they score as high as their GPMI and add little to it.
    """

    def get_rank_key(name: str) -> tuple[bool, float]:
        scores = homophily_scores[name]
        agreement = np.nan_to_num(scores["weighted_node_homophily"] + scores["weighted_gsi"])
        matrix_spec = get_representation(name)
        is_count = matrix_spec.graphlet is not None and matrix_spec.transform == "none"
        return not is_count, agreement

    ranked = sorted(list_non_empty(homophily_scores), key=get_rank_key, reverse=True)
    defaults = [name for name in DEFAULT_CANDIDATES if name in ranked]
    return list(dict.fromkeys(defaults + ranked))[:max_size]


def build_fusion_groups(names: list[str], deepwalk_dim: int | None = None) -> ViewGroups:
    """Return one group of views per representation, and one for the GDV features.

    The DeepWalk matrix is the strongest on most networks, so its views form three groups.
    """
    groups = [[GDV_FEATURES]]
    for name in names:
        if name == DEEPWALK:
            rows, roots, columns, neighbors = (
                ViewKey(name, deepwalk_dim, view) for view in VIEW_KINDS
            )
            groups += [[rows], [roots, columns], [neighbors]]
        else:
            groups.append([ViewKey(name, None, view) for view in VIEW_KINDS])
    return groups
