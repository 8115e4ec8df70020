"""Construction of summary.json from a command's records and those of previous commands."""

import platform
import sys
from collections import Counter
from collections.abc import Iterable
from typing import Any

from graphsep_spark.graphlets.sampling import SAMPLE_COUNT
from graphsep_spark.redaction import redact_credentials
from graphsep_spark.results.overwrite_policy import ORBITS_FILE, PendingChange
from graphsep_spark.storage.manifest import FORMAT_VERSION
from graphsep_spark.storage.stages import get_package_version
from graphsep_spark.summary_records import (
    Approximation,
    ApproximationNote,
    DroppedRows,
    SummaryEntries,
    SummaryRecord,
    to_json_value,
)

Summary = dict[str, Any]
ORBIT_SUMMARY_KEYS = ("graphlet_totals", "graphlet_standard_errors", "graphlet_sample_rate")
REPORTED_LIBRARIES = ("numpy", "scipy", "numba", "pyarrow", "sklearn", "dask", "pyspark")


def summarize_records(
    summary_records: Iterable[SummaryRecord],
) -> tuple[Summary, Counter[str], list[str]]:
    """Return the summary's sections, drop counts by reason, and approximation messages."""
    sections: Summary = {}
    dropped, messages = Counter[str](), []
    for record in summary_records:
        if isinstance(record, ApproximationNote):
            messages.append(record.message)
        elif isinstance(record, DroppedRows):
            prefix = f"{record.source}: " if record.source else ""
            dropped.update({prefix + reason: int(count) for reason, count in record.counts.items()})
        else:
            section = sections.setdefault(record.section, {}) if record.section else sections
            section |= to_json_value(
                record.values if isinstance(record, SummaryEntries) else record
            )
    return sections, +dropped, list(dict.fromkeys(messages))


def get_recorded_settings(args: Any) -> Summary:
    """Return the settings that describe a run, which exclude `overwrite`."""
    return {
        name: to_json_value(value) for name, value in args.settings.items() if name != "overwrite"
    }


def get_nondefault_settings(args: Any) -> Summary:
    """Return the recorded settings that differ from their defaults, redacted."""
    settings = get_recorded_settings(args).items()
    return redact_credentials(
        {
            name: value
            for name, value in settings
            if value != to_json_value(getattr(type(args), name))
        }
    )


def get_library_versions() -> dict[str, str]:
    loaded_versions = {
        name: sys.modules[name].__version__ for name in REPORTED_LIBRARIES if sys.modules.get(name)
    }
    return {
        "graphsep-spark": get_package_version(),
        "python": platform.python_version(),
    } | loaded_versions


def merge_summaries(
    previous_summary: Summary, change: PendingChange, sections: Summary, command_record: Summary
) -> Summary:
    """Merge a command's `sections` with the parts of `previous_summary` that stay valid.

    `command_record` lists what the command read (`graph`, a key), wrote, dropped and approximated.
    """
    retained = {}
    for name, record in previous_summary["commands"].items():
        files = [file for file in record["files"] if change.retains_file(name, record, file)]
        is_intact = files == record["files"]
        retained[name] = record if is_intact else _reduce_to_orbits(record, files, previous_summary)
    retains_orbits = any(ORBITS_FILE in record["files"] for record in retained.values())
    if retains_orbits and ORBITS_FILE not in command_record["files"]:
        sections = {key: sections[key] for key in sections if key not in ORBIT_SUMMARY_KEYS}
    command_record = command_record | {"keys": sorted(sections)}

    summary = {"format_version": FORMAT_VERSION, "command": change.args.command}
    commands = {}
    for name, record in retained.items():
        if (remainder := _subtract_record(record, command_record))["files"]:
            commands[name] = remainder
            summary |= {key: previous_summary[key] for key in remainder["keys"]}
    commands[change.args.command] = command_record
    summary |= sections
    summary["dropped"] = {
        reason: count for record in commands.values() for reason, count in record["dropped"].items()
    }
    messages = (message for record in commands.values() for message in record["approximated"])
    summary["approximated"] = list(dict.fromkeys(messages))
    return redact_credentials(to_json_value(summary | {"commands": commands}))


def drop_missing_files(summary: Summary, existing_files: list[str]) -> Summary:
    """Return `summary` without the files that no longer exist."""
    commands = {
        name: record | {"files": [file for file in record["files"] if file in existing_files]}
        for name, record in summary["commands"].items()
    }
    return summary | {
        "commands": {name: record for name, record in commands.items() if record["files"]}
    }


def find_producer_record(summary: Summary, table_name: str) -> Summary:
    """Return the record of the command that wrote `table_name`."""
    return next(
        record
        for record in summary["commands"].values()
        if f"{table_name}.parquet" in record["files"]
    )


def _reduce_to_orbits(
    record: Summary, retained_files: list[str], previous_summary: Summary
) -> Summary:
    """Return the record of a run whose embedding was replaced: at most its orbit counts."""
    settings = record["settings"]
    rate = previous_summary.get("graphlet_sample_rate", settings.get("sample_rate"))
    size = settings.get("graphlet_size", 4)
    note = Approximation.SAMPLED_ORBITS(size=size, samples=SAMPLE_COUNT, rate=rate)
    return record | {
        "files": retained_files,
        "keys": [key for key in record["keys"] if key in ORBIT_SUMMARY_KEYS],
        "dropped": {},
        "approximated": [note.message] if rate and ORBITS_FILE in retained_files else [],
    }


def _subtract_record(previous_record: Summary, new_record: Summary) -> Summary:
    return previous_record | {
        field_name: sorted(set(previous_record[field_name]) - set(new_record[field_name]))
        for field_name in ("files", "keys")
    }
