"""Propagate annotations to their ancestor terms in an OBO ontology."""

import io
from collections import Counter
from typing import Any

import networkx as nx
import numpy as np
import obonet
from scipy import sparse

from graphsep_spark.errors import InputError
from graphsep_spark.io.discovery import find_files
from graphsep_spark.io.nodes.matching import build_indicator_matrix
from graphsep_spark.settings.reading import ReadingSettings

# Other relations, such as `regulates` and `has_part`, do not propagate annotations.
_TRANSITIVE_RELATIONS = ("is_a", "part_of")


def propagate_labels(
    label_matrix: sparse.csr_array,
    classes: list[str],
    descriptions: dict[str, str],
    settings: ReadingSettings,
    summary: dict[str, Any],
    dropped: Counter[str],
) -> tuple[sparse.csr_array, list[str]]:
    """Return the label matrix and classes closed under ancestors; keep unknown terms.

    Updates `descriptions`, `summary` and `dropped` in place.
    """
    text = find_files(settings.obo, settings.encoding)[0].read_text()
    try:
        graph = obonet.read_obo(io.StringIO(text), ignore_obsolete=False)
    except (ValueError, KeyError) as error:
        raise InputError(f"{settings.obo} is not an OBO file: {str(error)[:200]}") from None
    terms = dict(graph.nodes(data=True))
    primary_ids = {alias: term for term in terms for alias in terms[term].get("alt_id", ())}
    classes = [primary_ids.get(term, term) for term in classes]
    if len(unknown_terms := [term for term in classes if term not in terms]) == len(classes):
        raise InputError(f"{settings.obo} has none of the labels, such as {unknown_terms[:3]}.")
    edges = graph.edges(keys=True)
    parents = nx.DiGraph((u, v) for u, v, relation in edges if relation in _TRANSITIVE_RELATIONS)
    parents.add_nodes_from(classes)
    term_indices: dict[str, int] = {}
    pairs = [
        (row, term_indices.setdefault(ancestor, len(term_indices)))
        for row, term in enumerate(classes)
        if terms.get(term, {}).get("is_obsolete") != "true"
        for ancestor in nx.descendants(parents, term) | {term}
    ]
    rows, columns = np.array(pairs, int).reshape(-1, 2).T
    closure = build_indicator_matrix(rows, columns, (len(classes), len(term_indices)))
    dropped["obsolete term"] += int(label_matrix.sum(axis=0)[np.diff(closure.indptr) == 0].sum())
    summary |= {"propagated": True, "terms_not_in_ontology": len(unknown_terms)}
    descriptions |= {term: terms[term]["name"] for term in terms if "name" in terms[term]}
    return label_matrix @ closure, list(term_indices)
