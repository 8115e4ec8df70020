"""One node's rows of the table `reasons`, as a summary record and as text."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.io.nodes import matching
from graphsep_spark.io.tables.batch import to_arrow
from graphsep_spark.prediction.labels.features import VOTES
from graphsep_spark.summary_records import SummaryFields

LABEL_COLUMNS = ("label", "name", "score", "probability", "assigned", "known")
MAX_PRINTED_ATTRIBUTES = 10
MIN_PRINTED_LOG_ODDS = 0.005


@dataclass(frozen=True)
class Explanation(SummaryFields):
    """Each label's `groups` sum to its `score`.

    Its `graphlets` sum to the group `votes`. The parts `own` and `neighbors` of its `attributes`
    sum to the group `node features`.
    """

    section = "explanation"
    node: Any
    labels: list[dict[str, Any]]


def select_node_reasons(parts: Iterable[pa.Table], node: Any) -> pa.Table:
    """Return the rows of `node`. Raises InputError if the run did not score it."""
    examples = None
    for part in filter(len, parts):
        ids = pc.unique(part["node"])
        if (index := matching.find_indices(to_arrow([node]), ids)[0]) >= 0:
            return part.filter(pc.equal(part["node"], ids[index]))
        examples = matching.get_examples(ids)
    raise InputError(f"The run scored no node {node!r}. Scored nodes include {examples}.")


def build_explanation(reasons: pa.Table) -> Explanation:
    """Nest the contribution columns of one node's `reasons`, largest first."""
    labels = []
    for row in reasons.to_pylist():
        node, voters = row.pop("node"), row.pop("voters", [])
        label = {name: row.pop(name) for name in LABEL_COLUMNS}
        attributes = {parts.pop("name"): parts for parts in row.pop("attributes", [])}
        sizes = {name: abs(p["own"]) + abs(p["neighbors"]) for name, p in attributes.items()}
        vote_columns = [column for column in row if column.startswith(f"{VOTES}: ")]
        graphlets = {column.partition(": ")[2]: row.pop(column) for column in vote_columns}
        row |= {VOTES: sum(graphlets.values())} if graphlets else {}
        label["groups"], label["graphlets"] = _sort_by_magnitude(row), _sort_by_magnitude(graphlets)
        label["attributes"] = {name: attributes[name] for name in _sort_by_magnitude(sizes)}
        labels.append(label | {"voters": voters})
    return Explanation(node, labels)


def _sort_by_magnitude(parts: dict[str, float]) -> dict[str, float]:
    return dict(sorted(parts.items(), key=lambda item: -abs(item[1])))


def format_explanation_lines(explanation: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the console's (title, text) lines."""
    yield "node", str(explanation["node"])
    for row in explanation["labels"]:
        if row["probability"] is None:
            number_format, min_printed = "+.4g", 1e-30
            yield "value", f"{row['score']:.6g}"
        else:
            number_format, min_printed = "+.2f", MIN_PRINTED_LOG_ODDS
            name = (
                row["label"] if row["name"] == row["label"] else f"{row['name']} ({row['label']})"
            )
            notes = ["the model's choice"] * row["assigned"] + ["its known label"] * row["known"]
            odds = f"probability {row['probability']:.3f}, log odds {row['score']:+.2f}"
            yield "label", "; ".join([f"{name}: {odds}", *notes])
        attributes = [*row.get("attributes", {}).items()][:MAX_PRINTED_ATTRIBUTES]
        parts_by_title = {
            "groups": row["groups"],
            "own": {name: parts["own"] for name, parts in attributes},
            "neighbors": {name: parts["neighbors"] for name, parts in attributes},
            "graphlets": row["graphlets"],
        }
        for title, parts in parts_by_title.items():
            texts = [f"{k} {v:{number_format}}" for k, v in parts.items() if abs(v) >= min_printed]
            if texts:
                yield f"  {title}", ", ".join(texts)
        if voters := row["voters"]:
            texts = [f"{v['node']} ({v['share']:.0%} of {v['graphlet']})" for v in voters]
            yield "  voters", ", ".join(texts)
