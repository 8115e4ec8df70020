"""Classify columns by their names and sampled values, and assign columns to roles."""

import re
from collections.abc import Collection, Iterable, Sequence

from graphsep_spark.errors import InputError

_ENTITY = (
    "(node|vertex|gene|protein|interactor|user|person|author|paper|page|airport|actor|entrez"
    "|symbol|name|id)(id|name|symbol)?"
)
_SUFFIX = "(node|vertex|gene|protein|user|account|address)?(id|name|symbol|genesymbol)?"
LABEL_NAMES = "(node|class)?labels?|(modularity)?class(es|id)?"
# Pairs of patterns over normalized names, the most specific first.
_ENDPOINT_PATTERNS = [
    (f"(src|source|from){_SUFFIX}", f"(dst|dest|destination|target|tgt|trg|to){_SUFFIX}"),
    (f"{_ENTITY}(1|a|from|source)(id)?", f"{_ENTITY}(2|b|to|target)(id)?"),
    ("(head|origin|sender|bait|regulator|citing|follower|parent|caller)(id)?",
     "(tail|dest|destination|target|sink|receiver|recipient|prey|cited|followee|child|callee)(id)?"),
    (r"\w*start(id\w*|node)", r"\w*end(id\w*|node)"),
    ("subject|ids?interactora", "object|ids?interactorb"),
    ("u|i", "v|j"),
]  # fmt: skip
_SOURCE_WORDS = "source|src|from|start|orig|origin|citing|sender|follower|parent"
_TARGET_WORDS = "target|dst|dest|destination|to|end|cited|receiver|recipient|followe[ed]|child"
_ROLE_PATTERNS = {
    "src": (*(src for src, _ in _ENDPOINT_PATTERNS), "start"),
    "dst": (*(dst for _, dst in _ENDPOINT_PATTERNS), "end|friend(id)?"),
    "weight": ("(edge)?weights?(float|double|int)?", "combinedscore",
               "z?score|value|strength|confidence|count|similarity|correlation|distance", "w"),
    "flow": ("flows?|flux|current", "weight|value|amount"),
    "time": ("time(stamp)?|datetime", "label(l?ed)?(time|date|at)", "date|when|day|year|ts|t"),
    "layer": ("layer(id|name)?", "relation|predicate|network|type"),
    "node": ("(node|vertex)(id|name)?", "id", _ENTITY, "orf|uniprot|accession|key|index|query"),
    "label": (LABEL_NAMES, "(go)?terms?(id)?|go(s|id)?|pathways?(id)?",
              "categor(y|ies)|group|community|cluster|annotations?|(ml)?target",
              "(page|node)?type|role|status|department|subject|topic|club", "y"),
    "value": ("values?", "state|score|weight|amount|x"),
    "split": ("split|fold", "set|subset|partition|mask"),
    "column": ("column|col|feature(id|index)?|word",),
    "term": ("(go)?term(id)?|go(id)?|pathway(id)?|id|label|class",),
    "description": ("(term|pathway)?name|description|title|definition",),
    "name": ("(gene|official)?symbol|(preferred|display|gene|node)name",
             "name|title|description|alias|label"),
    "vector": ("vectors?|embeddings?|features",),
}  # fmt: skip
_ANY_ROLE = re.compile("|".join("|".join(patterns) for patterns in _ROLE_PATTERNS.values()))
_ENTITY_TYPES = (
    "user|customer|client|buyer|reviewer|item|product|movie|film|book|song|track|artist|game"
    "|business|merchant|store|drug|compound|chemical|disease|phenotype|symptom|patient|gene|pathway"
    "|author|paper|article|document|doc|word|term|keyword|tag|actor|student|course|person|member"
    "|group|event|company|skill|plant|pollinator|protein|mirna|metabolite|reaction|ligand|virus"
    "|host|parasite|tissue|sample|variant|snp|trait|sideeffect|indication|viewer|listener|reader"
    "|visitor|video|post|page|album|playlist|app|repo|repository|project|subreddit|hashtag|topic"
    "|category|genre|order|basket|transaction|place|location|restaurant|hotel|publication|journal"
    "|venue|director|investor|player|team|job"
)
_ENTITY_TYPE = rf"(?:\w+?(?=\w+id$))??({_ENTITY_TYPES})s?(?:id|idx|index|name|symbol|code|no)?"
# Any other `*id` name is an entity type, unless it names a relation, as in `user_id,friend_id`.
_OTHER_ENTITY_TYPE = r"(?!friend|follow|neighbo|other|manager|partner|reply|refer|counter)(\w+)id"
ROW_INDEX_NAMES = ("", "unnamed0", "indexlevel0", "edgeid", "rowid")
DATE_PATTERN = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}.*")
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?")


def normalize_name(name: str) -> str:
    """Lowercase `name`, and remove punctuation, a unit in brackets and a RecBole type."""
    return re.sub(r"\s\(.*\)$|\s\[.*\]$|:(token|float)(_seq)?$|[\W_]", "", name.lower())


def is_conventional_name(name: str) -> bool:
    """Test `name` against every role. Single letters are excluded, as they may be ids."""
    return len(normalize_name(name)) > 1 and bool(_ANY_ROLE.fullmatch(normalize_name(name)))


def is_generated_name(name: str) -> bool:
    """Detect the names that this package, pandas, R, Spark and Excel give to unnamed columns."""
    return bool(re.fullmatch(r"(?i)(v|x|var|_c|col|column|field|) ?\d+", name))


def match_columns(names: Sequence[str], pattern: str) -> list[int]:
    """Return the indices of the columns whose normalized name matches `pattern`."""
    return [k for k, name in enumerate(names) if re.fullmatch(pattern, normalize_name(name))]


def find_role_column(names: Sequence[str], role: str, excluded: Collection[int] = ()) -> int | None:
    """Return the first column outside `excluded` with a conventional name for `role`."""
    indices = (k for pattern in _ROLE_PATTERNS.get(role, ()) for k in match_columns(names, pattern))
    return next((k for k in indices if k not in excluded), None)


def has_role(name: str, *roles: str) -> bool:
    return any(find_role_column([name], role) == 0 for role in roles)


def find_endpoint_columns(names: Sequence[str]) -> tuple[int, int] | None:
    """Find a pair of endpoint names. In `gene1, gene2, source`, `source` is not one."""
    for patterns in _ENDPOINT_PATTERNS:
        src, dst = (match_columns(names, pattern) for pattern in patterns)
        if src and dst:
            return src[0], dst[0]
    return None


def get_direction(name: str) -> int:
    """Return 1 if a word of `name` denotes a source, -1 if a target, and 0 otherwise."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", name)
    is_source = has_role(name, "src") or match_columns(words, _SOURCE_WORDS)
    return bool(is_source) - bool(has_role(name, "dst") or match_columns(words, _TARGET_WORDS))


def has_two_entity_types(names: Sequence[str], known_only: bool = False) -> bool:
    """Test whether two names denote different entity types, such as `drug` and `disease`."""
    pattern = _ENTITY_TYPE if known_only else f"{_ENTITY_TYPE}|{_OTHER_ENTITY_TYPE}"
    normalized = sorted(map(normalize_name, names))
    # A gene's target is another gene, but a drug's target is not a drug.
    if re.fullmatch(r"(drug|compound|chemical|ligand)\w* target\w*", " ".join(normalized)):
        return True
    types = {
        match[match.lastindex or 0] for name in normalized if (match := re.fullmatch(pattern, name))
    }
    is_directed = sorted(map(get_direction, names)) == [-1, 1] and not known_only
    is_pair = is_directed and normalized[0][-5:] == normalized[1][-5:]  # `start_hub_id,end_hub_id`
    return len(types) == 2 and not (is_pair or find_endpoint_columns(names))


def find_column(names: Sequence[str], choice: str, source_name: str) -> int:
    """Return the index of the column `choice`, a name or a 1-based number."""
    choice = str(choice)
    for normalize in (str, normalize_name):
        if normalize(choice) in (normalized_names := [normalize(name) for name in names]):
            return normalized_names.index(normalize(choice))
    if choice.isdecimal() and 1 <= int(choice) <= len(names):
        return int(choice) - 1
    raise InputError(f"{source_name} has no column {choice!r}. It has {format_values(names)}.")


def assign_roles(
    names: Sequence[str], roles: Sequence[str], choices: Sequence[str] | None, source_name: str
) -> dict[str, int]:
    """Assign a column to each role: from `choices`, else by name, else by position."""
    if choices:
        indices = [find_column(names, choice, source_name) for choice in choices[: len(roles)]]
        if len(set(indices)) < len(roles):
            raise InputError(f"select different columns of {source_name} for {', '.join(roles)}.")
        return dict(zip(roles, indices, strict=True))
    endpoints = find_endpoint_columns(names) if "src" in roles else None
    assigned = dict(zip(("src", "dst"), endpoints or (), strict=False))
    for role in roles:
        index = None if role in ("src", "dst") else find_role_column(names, role, assigned.values())
        assigned |= {} if index is None else {role: index}
    reserved = [*assigned.values(), *match_columns(names, "weight" if "src" in roles else "-")]
    candidates = [index for index in range(len(names)) if index not in reserved]
    missing = [role for role in roles if role not in assigned]
    if len(candidates) > len(missing) and normalize_name(names[candidates[0]]) in ROW_INDEX_NAMES:
        candidates.pop(0)
    if len(candidates) < len(missing):
        raise InputError(
            f"{source_name} has no column for {', '.join(missing[len(candidates) :])}. "
            f"It needs {', '.join(roles)}, and has {format_values(names)}."
        )
    assigned |= dict(zip(missing, candidates, strict=False))
    return {role: assigned[role] for role in roles}


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def is_numeric_column(texts: Iterable[str]) -> bool:
    cells = list(filter(None, texts))
    return bool(cells) and all(is_number(text) or DATE_PATTERN.fullmatch(text) for text in cells)


def has_fractions(texts: Collection[str]) -> bool:
    return is_numeric_column(texts) and any(re.search(r"[.,]\d*[1-9]", text) for text in texts)


def is_row_index(texts: Sequence[str]) -> bool:
    """Test whether `texts` are consecutive integers that start at 0 or 1."""
    return any(list(texts) == [str(start + k) for k in range(len(texts))] for start in (0, 1))


def get_natural_key(text: str) -> tuple[float, str]:
    """Return a sort key that puts integers first, in numeric order."""
    return len(text) if text.isdecimal() else float("inf"), text


def format_values(texts: Sequence[str]) -> str:
    return ", ".join(repr(text[:40]) for text in texts[:12]) + (", ..." if len(texts) > 12 else "")
