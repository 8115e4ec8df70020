"""Select the endpoint columns of an edge table, and reject ambiguous tables."""

import logging
import re
from collections import Counter
from itertools import combinations, islice

import pyarrow.compute as pc

from graphsep_spark.errors import InputError
from graphsep_spark.io.networks.source import EdgeReader, ZeroWeightPolicy
from graphsep_spark.io.tables import columns
from graphsep_spark.io.tables.batch import MISSING_VALUES, is_in_values
from graphsep_spark.io.tables.columns import format_values, has_role, is_numeric_column
from graphsep_spark.io.tables.headers import get_id_stem
from graphsep_spark.io.tables.table import Table
from graphsep_spark.io.tables.text import TextTable
from graphsep_spark.io.tables.times import TIME_OF_DAY_PATTERN
from graphsep_spark.settings.reading import ReadingSettings

log = logging.getLogger(__name__)
type Pair = tuple[int, ...]  # two column indices
_RELATION = r"(?i)pp|pd|pr|rc|cr|gl|pm|mp|interacts.?with|<?-+>?|\N{RIGHTWARDS ARROW}"
_DIRECTED_SOURCE_NAMES = "(follower|sender|citing|caller|regulator|parent|origin)(id)?"
_DISTANCE_NAMES = "dist(ance)?|length|cost|(adj)?[pqe]val(ue)?|padj|fdr"
_NETWORK_NAMES = "(network|layer|graph|dataset|net)(name|id|type)?"
_ATTRIBUTE_NAMES = (
    f"{_DISTANCE_NAMES}|{_NETWORK_NAMES}|.*(rating|label)s?|stars|amount|relation|type"
)
_RATING = re.compile(r"(\d|10)(\.[05])?")
_TIME = re.compile(rf"{columns.DATE_PATTERN.pattern}|(9|[12]\d)\d{{8}}(\d{{3}}|\.\d+)?")  # or Unix
_MAX_SEARCHED_BLOCKS = 64


def build_edge_reader(
    table: Table, settings: ReadingSettings, with_weights: bool, key_role: str | None = None
) -> tuple[EdgeReader, dict[str, int]]:
    """Return the reader and the columns of `key_role`, `src`, `dst` and any `weight`."""
    table.require_rows("two node ids, outside --comments", "edges")
    names, is_text, choices = table.column_names, isinstance(table, TextTable), settings.columns
    if len(names) == 1:
        rows = next(table.iter_batches({"src": 0}, Counter()))
        message = "the row has one field, {}. Check --separator."
        rows.reject_rows(rows["src"].is_valid(), "src", message)
    roles = [key_role, "src", "dst"] if key_role else ["src", "dst"]
    if key_role == "layer" and settings.network_column:
        key = columns.find_column(names, settings.network_column, table.source_name)
        endpoint_choices = choices or [str(k + 1) for k in _select_endpoints(table, key)]
        choices = (settings.network_column, *endpoint_choices)
    indices = columns.assign_roles(names, roles, choices, table.source_name)
    if not choices:
        selected = _select_keyed(table, indices, key_role) if key_role else _select_endpoints(table)
        indices = dict(zip(roles, selected, strict=True))
    endpoints = indices["src"], indices["dst"]
    if is_text and settings.header is None and not table.has_header:
        _check_first_row(table, endpoints)
    if is_text and not settings.columns:
        _check_id_cells(table, endpoints)
    if settings.bipartite is None:
        _check_sides(table, endpoints)
    others = [k for k in range(len(names[:100])) if k not in indices.values() and names[k]]
    weight_choice = settings.weight_column or "".join(map(str, (choices or ())[len(roles) :][:1]))
    zero_policy, is_time = _select_weight(table, settings, indices, weight_choice)
    if times := [k for k in range(len(names[:100])) if k not in endpoints and _is_time(table, k)]:
        table.summary["times_in"] = names[times[0]]
    if columns.match_columns([names[endpoints[0]]], _DIRECTED_SOURCE_NAMES):
        table.summary.setdefault("direction", "directed")
    for k in {*others} & {*columns.match_columns(names, _NETWORK_NAMES)} if not choices else ():
        table.summary["ignored_network_column"] = names[k]
        log.warning("All values of %r are merged into one network. See --network-column.", names[k])
    if ignored := [names[k] for k in others if k != indices.get("weight") and not choices]:
        table.add_detail(f"ignored columns {format_values(ignored)}")
    types = [table.column_types[k] for k in endpoints]
    return EdgeReader(types, settings, with_weights, zero_policy, is_text, not is_time), indices


def _select_weight(
    table: Table, settings: ReadingSettings, indices: dict[str, int], choice: str
) -> tuple[ZeroWeightPolicy, bool]:
    """Add any weight column to `indices`. Return what 0 means, and whether it holds times."""
    names = table.column_names
    policy: ZeroWeightPolicy = "drop"
    index = columns.find_role_column(names, "weight", indices.values())
    index = columns.find_column(names, choice, table.source_name) if choice else index
    if index is None:  # only the column after the endpoints may be an unnamed weight
        if (index := max(indices.values()) + 1) >= len(names):
            return "drop", False
        policy = "keep" if settings.columns else _infer_zero_policy(table, index)
    indices["weight"], is_time = index, not choice and _is_time(table, index)
    is_distance = bool(columns.match_columns([names[index]], _DISTANCE_NAMES))
    if settings.weighted and not choice and (is_time or is_distance):
        raise table.build_error(
            f"has {names[index]!r}, which looks like a time or a distance, but --weighted requires "
            "strengths. Convert it, or select the weights with --weight-column."
        )
    return ("drop" if settings.weighted else "keep" if is_distance else policy), is_time


def _infer_zero_policy(table: Table, column: int) -> ZeroWeightPolicy:
    """Decide what 0 means in a column not named as a weight, which may be a time or type."""
    values, name = table.get_sample(column), table.column_names[column]
    markers = (*MISSING_VALUES, "inf", "infinity")
    finite = [text for text in values if text.lower().lstrip("+-") not in markers]
    is_clock = _is_ascending(values) and len({*values}) > 10
    if is_clock or not is_numeric_column(finite) or {*values} == {"0"}:
        return "keep"
    if name == f"column {column + 1}":
        return "drop"
    return "keep" if table.column_names[3:] or has_role(name, "time", "layer") else "ask"


def _is_time(table: Table, column: int) -> bool:
    is_timestamp = all(map(_TIME.fullmatch, table.get_sample(column)))
    name = table.column_names[column]
    return has_role(name, "time") or (is_timestamp and not has_role(name, "weight"))


def _is_ascending(texts: list[str]) -> bool:
    return all(map(str.isdecimal, texts)) and texts == sorted(texts, key=int)


def _compute_overlap(table: Table, pair: Pair) -> float:
    """Return the Jaccard index of the sampled values of two columns."""
    first, second = map(table.get_distinct, pair)
    return len(first & second) / max(len(first | second), 1)


def _get_pairs(table: Table, pair: Pair) -> list[tuple[str, ...]]:
    return list(zip(*map(table.get_sample, pair), strict=True))


def _compute_loop_fraction(table: Table, pair: Pair) -> float:
    return sum(u == v for u, v in _get_pairs(table, pair)) / len(table.sample_rows)


def _build_ambiguity_error(table: Table, options: list[Pair], hint: str = "") -> InputError:
    flags = []
    for option in dict.fromkeys(options):
        values = format_values([table.get_sample(k)[0] for k in option])
        flags.append(f"--columns {','.join(str(k + 1) for k in option)} ({values})")
    return table.build_error(
        f"has the columns {format_values(table.column_names)}, and does not show which hold the "
        f"edges. Select them, such as {' or '.join(flags)}.{hint}"
    )


def _is_id_column(table: Table, column: int) -> bool:
    """Test whether a column may hold node ids, judged by its name and its values."""
    name, values = table.column_names[column], table.get_distinct(column)
    is_attribute = columns.match_columns([name], _ATTRIBUTE_NAMES) or has_role(name, "weight")
    is_relation = column == 1 and not table.has_header and has_relations(table)
    is_excluded = is_attribute or is_relation or _is_time(table, column) or not values
    is_row_number = columns.normalize_name(name) in columns.ROW_INDEX_NAMES
    return not (is_excluded or is_row_number or columns.has_fractions(values))


def _select_endpoints(table: Table, key: int | None = None) -> Pair:
    """Return the only two columns that can hold ids, or the pair that the header names.

    Without a header, the first two are also taken if no other pair fits as well. Else raise.
    """
    names, named = table.column_names, columns.find_endpoint_columns(table.column_names)
    others = [k for k in range(len(names[:100])) if k != key]
    ids = [k for k in others if len(others) == 2 or _is_id_column(table, k)]
    is_unnamed = all(map(columns.is_generated_name, filter(None, names)))
    if is_unnamed and not table.has_header and key is None and _has_leading_key(table):
        return 1, 2
    pair = named or tuple((ids if ids[1:] else others)[:2])
    text_ids = [k for k in ids if not is_numeric_column(table.get_sample(k))]
    if {*pair} <= {*text_ids} and (is_unnamed or _compute_overlap(table, pair)):
        ids = text_ids  # among text ids, numbers are attributes
    is_typed = columns.has_two_entity_types([names[k] for k in pair], known_only=True)
    is_typed &= len(table.get_distinct(pair[0])) < len(table.sample_rows)  # not a row's own id
    typed_pairs = ([names[j], names[k]] for j in pair for k in ids[2:])
    if is_typed and not (
        {*ids[2:]} & {*text_ids} or any(map(columns.has_two_entity_types, typed_pairs))
    ):
        ids = ids[:2]  # as in `user, item, plays`
    pairs: list[Pair] = [other for other in combinations(ids[:12], 2) if {*other} != {*pair}]
    pairs = [other for other in pairs if _compute_loop_fraction(table, other) < 0.1]
    pairs.sort(key=lambda other: -_compute_overlap(table, other))
    if others[2:] and not _are_endpoints(table, pair, ids, pairs[:1], is_unnamed):
        hint = " If a row is a node and its neighbors, pass --format adjlist." * is_unnamed
        hint += " If a column names each row's network, see --network-column." * (key is None)
        raise _build_ambiguity_error(table, [pair, *pairs[:2]], hint)
    first, second = (columns.get_direction(names[k]) for k in pair)
    return pair[::-1] if first < second and not named else pair


def _are_endpoints(
    table: Table, pair: Pair, ids: list[int], alternatives: list[Pair], is_unnamed: bool
) -> bool:
    """Test whether the values of a table with more than two columns agree with `pair`."""
    first, second = map(table.get_distinct, pair)
    overlap, pair_count = _compute_overlap(table, pair), len({*_get_pairs(table, pair)})
    best_overlap = max((_compute_overlap(table, other) for other in alternatives), default=0)
    is_repetitive = pair_count < 0.7 * len(table.sample_rows)
    if pair == columns.find_endpoint_columns(table.column_names):
        # The names may be those of a period (`from, to`) or of a database (`tf, target, source`).
        counts = [
            len({*_get_pairs(table, other)}) for other in alternatives if not {*other} & {*pair}
        ]
        is_period = is_repetitive and best_overlap > 0.2 and 1.3 * pair_count < sum(counts)
        is_trailing = pair[0] > pair[1] and 2 * len(first) <= len(second)
        is_origin = alternatives and not overlap and (is_trailing or best_overlap > 0.2)
        return not (is_period or is_origin or all(map(columns.DATE_PATTERN.match, first | second)))
    if len(ids) < 3 or not is_unnamed:
        is_alias = is_repetitive and not overlap and pair_count == len(first) == len(second) > 1
        return not is_alias and ({*pair} == {*ids} or (is_unnamed and not {*pair} & {*ids}))
    is_disjoint = 4 * len(first & second) < (id_count := min(len(first), len(second)))
    min_overlap = max(0.02 if is_repetitive else 0.2, 3 * overlap)
    if (is_disjoint or is_repetitive) and best_overlap > min_overlap:
        return False
    third = table.get_distinct(ids[2])
    if "" in table.get_sample(ids[2]) or not is_numeric_column(third):  # a type, or neighbors
        is_list = 2 * len(third & (first | second)) > len(third)
        return not (is_list or (is_disjoint and len(third) > id_count))
    is_numbered = len(table.sample_rows) > 3 and columns.is_row_index(table.get_sample(pair[0]))
    is_outranked = is_disjoint or (best_overlap > overlap and len(third) > 10)
    return not ((is_numbered and is_outranked) or (is_disjoint and 10 * id_count <= len(third)))


def has_relations(table: Table) -> bool:
    """Detect `node relation node` rows, whose middle values never occur as endpoints."""
    relations = {row[1] for row in table.sample_rows if any(row[2:])}
    sources = table.get_distinct(0)
    targets = {text for row in table.sample_rows for text in row[2:]}
    is_linked = sources & targets and not relations & (sources | targets)
    is_text = not (is_numeric_column(sources) or is_numeric_column(relations))
    is_conventional = all(re.fullmatch(_RELATION, text) for text in relations)
    return bool(relations and (is_conventional or (is_linked and is_text)))


def _has_leading_key(table: Table) -> bool:
    """Detect SocioPatterns' `time i j`, in steps of 20, and a multiplex's `layer i j weight`."""
    keys = table.get_sample(0)
    is_linked = _compute_overlap(table, (1, 2)) > 0.1 + 3 * _compute_overlap(table, (0, 1))
    if not (is_linked and _is_ascending(keys)) or _compute_loop_fraction(table, (1, 2)):
        return False
    is_contacts = all(int(time) % 20 == 0 for time in keys) and len({*keys}) > 1
    is_layers = len(table.column_names) == 4 and columns.is_row_index([*dict.fromkeys(keys)])
    return is_contacts or (is_layers and 2 * len({*_get_pairs(table, (0, 1))}) < len(keys))


def _select_keyed(table: Table, indices: dict[str, int], key_role: str) -> Pair:
    """Return the (key, src, dst) columns. An unnamed key is first by default, and last in SNAP."""
    names, row = table.column_names, list(enumerate(table.sample_rows[0]))
    clocks = {k for k, text in row if TIME_OF_DAY_PATTERN.fullmatch(text)}
    dates = {k for k, text in row if columns.DATE_PATTERN.fullmatch(text) and ":" not in text}
    if key_role == "time" and clocks and dates and indices[key_role] in clocks | dates:
        raise table.build_error(
            "has the date and the time of day in separate columns. Join them, in quotes if spaces "
            "separate the columns, or select one with --columns."
        )
    if has_role(names[indices[key_role]], key_role) or columns.find_endpoint_columns(names):
        return indices[key_role], *_select_endpoints(table, indices[key_role])
    cells = [table.get_sample(k) for k in range(min(len(names), 5))]
    overlap, loops = _compute_overlap(table, (1, 2)), _compute_loop_fraction(table, (1, 2))
    if key_role == "layer" and cells[3:] and _compute_loop_fraction(table, (1, 3)) > 0.5 > overlap:
        hint = " Rows of (node, layer, node, layer) must stay within one layer."
        raise _build_ambiguity_error(table, [(1, 0, 2), (0, 1, 2)], hint)
    times = [k for k in range(len(cells)) if key_role == "time" and _is_time(table, k)]
    if len(times) == 1:
        return *times, *sorted({0, 1, 2} - {*times})[:2]
    leading_loops, is_sorted = _compute_loop_fraction(table, (0, 1)), [*map(_is_ascending, cells)]
    is_leading = is_sorted[0] and (leading_loops > loops or len({*cells[0]}) == 1)
    if is_leading or list(indices.values()) != [0, 1, 2]:
        return tuple(indices.values())
    last = 3 if key_role == "time" and len(cells) == 4 else 2  # as in (node, node, weight, time)
    is_last = (
        is_sorted[last] > is_sorted[0] and len({*cells[last]}) > 1
    ) or loops > 3 * leading_loops
    for key, pair in ((last, (0, 1)), (1, (0, 2))):
        other_overlap = _compute_overlap(table, pair)
        is_better = other_overlap > overlap and _compute_loop_fraction(table, pair) <= loops
        if is_better or (key == last and other_overlap and is_last):
            hint = f" The order is {key_role}, node, node."
            raise _build_ambiguity_error(table, [(0, 1, 2), (key, *pair)], hint)
    return 0, 1, 2


def _check_first_row(table: Table, endpoints: Pair) -> None:
    """Raise if the first row may be a header: its ids recur nowhere, unlike the others."""
    first, *body = _get_pairs(table, endpoints)
    counts = Counter(text for row in body for text in row if text)
    is_similar = {*map(get_id_stem, first)} & {*map(get_id_stem, counts)}
    has_numbers = any(is_numeric_column([text]) for text in table.sample_rows[0][2:])
    is_id = any(re.search(r"^\D?$|\D\d\w", id_) or id_.lower() in MISSING_VALUES for id_ in first)
    is_linked = len(body) > 1 and (max(counts.values(), default=0) > 1 or len(body) > 100)
    if is_similar or has_numbers or is_id or not is_linked:
        return
    match_count, batches = 0, table.iter_batches({"ids": list(endpoints)}, Counter())
    for rows in islice(batches, _MAX_SEARCHED_BLOCKS):
        if (match_count := match_count + pc.sum(is_in_values(rows["ids"], first)).as_py()) > 2:
            return
    raise table.build_error(
        f"starts with {format_values(first)}, which no other sampled row contains. Pass --header "
        "if they are column names, or --no-header if they are an edge."
    )


def _check_id_cells(table: Table, endpoints: Pair) -> None:
    """Raise if a missing value, a list, a number or part of a tuple would be read as an id."""
    sources, targets = map(table.get_distinct, endpoints)
    if sources and all(re.fullmatch(r"[(\[][^()\[\]]*|.*:", text) for text in sources):
        raise table.build_error(
            f"has source ids with a bracket or a colon, such as {min(sources)!r}. Remove those, "
            "or separate ids that contain spaces by tabs; or see --format adjlist and --columns."
        )
    is_measured = columns.has_fractions(targets) and not is_numeric_column(sources)
    if is_measured and len(table.column_names) == 2:
        raise table.build_error("has one id and one number per row. Check --separator.")
    words = {text for text in sources | targets if not text.isdecimal()}
    ids, is_lone_word = sources | targets, len(words) == 1 and len(sources | targets) > 10
    suspects = [text for text in words if is_lone_word and text.lower() in MISSING_VALUES]
    lists = {text: re.findall(r"[^;|,\[\]{}' ][^;|,\[\]{}']*", text) for text in targets & words}
    suspects += [text for text, items in lists.items() if items[1:] and {*items} <= ids]
    if suspects and (len(words) == 1 or 10 * len(suspects) > len(words)):
        raise table.build_error(
            f"has {min(suspects)[:60]!r} for a node, which may be a missing value or a list. Write "
            f"one edge per row, or for an id pass --columns {endpoints[0] + 1},{endpoints[1] + 1}."
        )


def _check_sides(table: Table, endpoints: Pair) -> None:
    """Raise if the names suggest two id spaces, and record if only the values allow them."""
    names = [table.column_names[k] for k in endpoints]
    if columns.has_two_entity_types(names):
        raise InputError(
            f"the columns {format_values(names)} of {table.source_name} may name two entity types. "
            "Pass --bipartite if the same id in both is two nodes, or --no-bipartite if it is one."
        )
    is_integer = all(text.isdecimal() for k in endpoints for text in table.get_sample(k))
    if is_integer and not columns.find_endpoint_columns(names):
        ratings = table.get_distinct(max(endpoints) + 1)
        has_times = _is_time(table, len(table.column_names) - 1)
        is_log = has_times or _compute_loop_fraction(table, endpoints)  # user 1 rates item 1
        are_ratings = is_log and len(ratings) > 1 and all(map(_RATING.fullmatch, ratings))
        table.summary["may_have_two_sides"] = "ratings" if are_ratings else "integer ids"
