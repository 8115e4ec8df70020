"""Rules for the results that a run directory already contains.

A command may replace the files that it writes again. Removing others requires `--overwrite`.
What a command writes and depends on comes from its declaration (pipeline/support/arguments.py).
"""

from dataclasses import dataclass
from typing import Any

from graphsep_spark.errors import InputError
from graphsep_spark.storage.manifest import UNKNOWN_COMMAND

type CommandRecord = dict[str, Any]  # an entry under `commands` in the summary
ORBITS_FILE = "orbits.parquet"
EMBEDDING_FILE = "embedding.parquet"
LEFT_OUT_FILE = "left_out.parquet"


@dataclass(frozen=True)
class PendingChange:
    """A command that is about to write to a run directory."""

    args: Any
    graph_key: str | None  # None if the input is not a graph
    replaces_embedding: bool  # whether the vectors differ from the stored ones

    def retains_file(self, owner: str, record: CommandRecord, file: str) -> bool:
        """Return whether a file written by `owner` stays valid if it is not rewritten."""
        if owner == UNKNOWN_COMMAND:  # it may be the user's file
            return not (self.replaces_embedding and file == LEFT_OUT_FILE)
        if owner == self.args.command or not self._has_same_graph(record):
            return False
        is_outdated = self.args.invalidates_results(owner, record) or (
            self.replaces_embedding and self.args.is_embedding_dependent(owner)
        )
        return file == ORBITS_FILE or not is_outdated

    def check_planned_files(self, records: dict[str, CommandRecord]) -> None:
        """Raise InputError for the losses that the arguments alone imply."""
        owners = records.keys() - {UNKNOWN_COMMAND}
        other_graph_owners = [name for name in owners if not self._has_same_graph(records[name])]
        is_rerun = owners & {self.args.command, *self.args.continued_commands}
        if other_graph_owners and not is_rerun:  # probably a mistyped --out
            existing = f"results of `graphsep {min(other_graph_owners)}` for another input"
            self._require_overwrite(existing, "replace")
        for owner, file in self.args.protected_files:
            if file in records.get(owner, {}).get("files", ()):
                existing = f"the {file.rpartition('.')[0]} of `graphsep {owner}`"
                self._require_overwrite(existing, "replace")
        files = ((owner, file) for owner, record in records.items() for file in record["files"])
        planned_files = {file for owner, file in files if self._may_write(owner, file)}
        self.check_written_files(records, planned_files)

    def check_written_files(self, records: dict[str, CommandRecord], new_files: set[str]) -> None:
        """Raise InputError if a result that is not in `new_files` would be removed."""
        lost_files = sorted(
            file
            for owner, record in records.items()
            for file in {*record["files"]} - new_files
            if not self.retains_file(owner, record, file)
            and not self._is_data_dependent(owner, record, file, new_files)
        )
        if lost_files:
            self._require_overwrite(", ".join(lost_files), "remove")

    def check_user_files(self, conflicting_files: set[str]) -> None:
        if conflicting_files:
            self._require_overwrite(f"a file of yours named {min(conflicting_files)}", "replace")

    def _has_same_graph(self, record: CommandRecord) -> bool:
        return self.graph_key is not None and record["graph"] == self.graph_key

    def _may_write(self, owner: str, file: str) -> bool:
        """Return whether the arguments request a file that `owner` wrote."""
        output = self.args.find_output(file)
        return output.is_requested if output else owner == self.args.command

    def _is_data_dependent(
        self, owner: str, record: CommandRecord, file: str, new_files: set[str]
    ) -> bool:
        """Return whether the command would have rewritten `file` if its data required it."""
        output = self.args.find_output(file)
        is_optional = (
            (output and output.is_data_dependent)
            or f"{file.rpartition('.')[0]}.parquet" in new_files  # a table too long for a CSV
            or (owner == self.args.command and not self._has_same_graph(record))
        )
        return file == LEFT_OUT_FILE or (is_optional and self._may_write(owner, file))

    def _require_overwrite(self, existing_results: str, verb: str) -> None:
        if not self.args.overwrite:
            raise InputError(
                f"--out contains {existing_results}, which `graphsep {self.args.command}` would"
                f" {verb}. Choose another folder, or pass --overwrite."
            )
