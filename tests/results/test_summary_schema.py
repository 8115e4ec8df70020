"""The summary's keys follow docs/summary-schema.json, whatever the fields are named in the code.

After adding fields, update that file with `python -m tests.results.test_summary_schema`.
"""

import importlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from graphsep_spark.storage.manifest import FORMAT_VERSION
from graphsep_spark.summary_records import StoredAs, SummaryFields, get_stored_keys, to_json_value

ROOT = Path(__file__).parents[2]
SCHEMA_FILE = ROOT / "docs/summary-schema.json"


def iter_subclasses(base):
    for subclass in base.__subclasses__():
        yield subclass
        yield from iter_subclasses(subclass)


def collect_stored_keys():
    """Return the keys of every record type of the package, by summary section."""
    for path in (ROOT / "graphsep_spark").rglob("*.py"):
        if "(SummaryFields)" in path.read_text():
            importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    keys_by_section = {}
    for record_type in iter_subclasses(SummaryFields):
        if record_type.__module__.startswith("graphsep_spark."):
            keys = keys_by_section.setdefault(record_type.section or "top level or nested", set())
            keys.update(get_stored_keys(record_type).values())
    return keys_by_section


def test_every_key_of_the_schema_is_still_stored():
    """A failure means that a field was renamed without `StoredAs`, or removed."""
    schema, stored_keys = json.loads(SCHEMA_FILE.read_text()), collect_stored_keys()
    assert schema["format_version"] == FORMAT_VERSION
    for section, keys in schema["sections"].items():
        assert set(keys) - stored_keys[section] == set(), section


def test_stored_key_is_independent_of_field_name():
    @dataclass(frozen=True)
    class Base(SummaryFields):
        node_count: Annotated[int, StoredAs("nodes")]

    @dataclass(frozen=True)
    class Nested(Base):
        children: Annotated[list[Base], StoredAs("parts")]
        seed: int = 0

    assert to_json_value(Nested(3, [Base(1)])) == {"nodes": 3, "parts": [{"nodes": 1}], "seed": 0}


if __name__ == "__main__":
    sections = {section: sorted(keys) for section, keys in sorted(collect_stored_keys().items())}
    schema = {"format_version": FORMAT_VERSION, "sections": sections}
    SCHEMA_FILE.write_text(json.dumps(schema, indent=1) + "\n")
