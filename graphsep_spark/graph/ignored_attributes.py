"""Warn when a run ignores the edge directions, weights or sides of its input."""

import logging
import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.settings.reading import FileSettings, UnusedInputWarning

log = logging.getLogger(__name__)
AttributeFlag = Literal["directed", "weighted"]
ATTRIBUTE_FLAGS: tuple[AttributeFlag, ...] = ("directed", "weighted")
_PACKAGE_DIRECTORY = str(Path(__file__).parents[1])


def reject_unsupported_flags(
    settings: FileSettings, unsupported_flags: Collection[str], subject: str = "This command"
) -> None:
    """Raise InputError if `settings` enables any of `unsupported_flags`."""
    for flag in unsupported_flags:
        if getattr(settings, flag):
            raise InputError(f"{subject} cannot use --{flag}. Remove the flag.")


def warn_about_ignored_attributes(
    settings: FileSettings,
    input_metadata: Mapping[str, Any],
    unsupported_flags: Collection[AttributeFlag],
    reciprocal_count: int = 0,
    edge_count: int = 1,
    has_asymmetric_weights: bool = False,
) -> list[str]:
    """Warn about each attribute in `input_metadata` whose flag is unset, and return the messages.

    `reciprocal_count` of the `edge_count` edges were listed in both directions. An undirected edge
    list has all or none listed twice, and has equal weights in both directions.
    """
    reasons: dict[AttributeFlag, str] = {}
    is_asymmetric = reciprocal_count < edge_count or has_asymmetric_weights
    if is_asymmetric and not input_metadata.get("two_sides"):
        if input_metadata.get("direction", "directed" * has_asymmetric_weights) == "directed":
            reasons["directed"] = "The input is directed, but edge directions are ignored."
        elif reciprocal_count and "direction" not in input_metadata:
            reasons["directed"] = (
                f"The input may be directed ({reciprocal_count:,} of {edge_count:,} edges are"
                " listed in both directions), but edge directions are ignored."
            )
    if weight_column := input_metadata.get("weights_in"):
        reasons["weighted"] = f"The input has edge weights ({weight_column!r}), which are ignored."
    messages = [
        f"{reason} This command does not support --{flag}; --no-{flag} ({flag}=False) silences"
        " this warning."
        if flag in unsupported_flags
        else f"{reason} Pass --{flag} ({flag}=True) to use them, or --no-{flag} to silence this"
        " warning."
        for flag, reason in reasons.items()
        if getattr(settings, flag) is None
    ]
    evidence = input_metadata.get("may_have_two_sides")
    is_chance_overlap = "directed" in reasons and "direction" not in input_metadata
    if evidence == "ratings" or (evidence and is_chance_overlap and settings.directed is None):
        messages.append(
            f"The input has {evidence} and no header that names its nodes, so both columns are"
            " read as one set of ids. Pass --bipartite (bipartite=True) if they are two, such as"
            " users and items, or --no-bipartite to silence this warning."
        )
    for message in messages:
        if log.hasHandlers():  # otherwise logging's last-resort handler would print it again
            log.warning("%s", message)
        warnings.warn(message, UnusedInputWarning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
    return messages


def warn_about_case_variants(ids: pa.Array) -> dict[str, Any]:
    """Log a warning if some `ids` differ only in spelling, and return its summary entries."""
    if not pa.types.is_string(ids.type):
        return {}
    is_ascii = pc.all(pc.string_is_ascii(ids)).as_py()
    folded = pc.utf8_rtrim(pc.utf8_lower(ids if is_ascii else pc.utf8_normalize(ids, "NFKC")), ".")
    if folded.equals(ids):
        return {}
    values, counts = pc.value_counts(folded).flatten()
    if not len(duplicates := values.filter(pc.greater(counts, 1))):
        return {}
    examples = ids.filter(pc.equal(folded, duplicates[0]))[:2].to_pylist()
    log.warning(
        "%s group(s) of ids differ only in letter case, character width or a final period, such as"
        " %r and %r. They are distinct nodes; use one spelling in the input if they are not.",
        f"{len(duplicates):,}",
        *examples,
    )
    return {"case_variants": {"groups": len(duplicates), "examples": examples}}
