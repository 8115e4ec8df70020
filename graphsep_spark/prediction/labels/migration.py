"""Convert schema version 1 of the table `weights`, which named features by their display text."""

from collections.abc import Mapping

_VOTE_MATRICES = {"edge": "g0/any", "outgoing edge": "g0/out", "incoming edge": "g0/in"} | {
    name: f"g{graphlet}/any"
    for graphlet, name in enumerate(
        ("3-path", "triangle", "4-path", "claw", "4-cycle", "paw", "diamond", "4-clique"), 1
    )
}
_MIXED_INPUT = "ridge/all/1"
_FEATURE_KEYS = {
    "base: prior": "prior",
    "base: constant": "constant",
    "votes: edge count": "vote_count/g0/any",
    "degree: labelled neighbours": "labeled_neighbors",
    "vectors: all, penalty 0.1": "ridge/all/0.1",
    "vectors: all, penalty 1": _MIXED_INPUT,
    "vectors: roles": "ridge/roles",
    "vectors: edges alone": "ridge/edges",
    **{f"votes: {name}": f"votes/{key}" for name, key in _VOTE_MATRICES.items()},
    **{f"label spreading: alpha {a}": f"spreading/{a}" for a in (0.3, 0.8, 0.95, 0.99)},
    **{f"adjacency rows: {count} rounds": f"link/{count}" for count in (8, 10, 30)},
}


def migrate_version_1(stored: Mapping[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    """Return the entries in version 2. A feature without a successor keeps its unknown name."""
    entries = {kind: stored[kind] for kind in ("scale", "cost", "mixing") if kind in stored}
    entries["weight"] = {_FEATURE_KEYS.get(name, name): w for name, w in stored["weight"].items()}
    entries["task"] = {"multilabel" if "threshold" in stored else "multiclass": 1}
    if "mixing" in stored:
        entries["mixing_weight"] = {_MIXED_INPUT: 1}
    if "threshold" in stored:
        threshold, exponent = stored["threshold"][""], stored["tilt"][""]
        entries["threshold"] = {"intercept": threshold, "prior_exponent": exponent}
    if "bend" in stored:
        entries["calibration"] = stored["bend"]
    return entries
