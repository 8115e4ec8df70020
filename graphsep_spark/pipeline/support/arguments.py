"""The base class of a command's declaration, and the registry of commands.

Flags, YAML keys, Python keywords and the overwrite policy are derived from the declarations.
"""

import dataclasses
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, ClassVar

from graphsep_spark import pipeline
from graphsep_spark.pipeline.support.outputs import OutputGroup
from graphsep_spark.settings.option import extract_settings
from graphsep_spark.settings.reading import FileSettings, NameSettings, split_feature_sources
from graphsep_spark.settings.runtime import RuntimeSettings

type IgnoredSettings = tuple[set[str], str]  # setting names, and the case that they apply to

EDGES_METADATA = {
    "help": "the network: a file, a folder of parts, a URL, or a Spark table's name",
    "positional": "EDGES",
}
NETWORKS_METADATA = {
    "help": "one or more networks: files, folders of parts, URLs, or Spark table names",
    "positional": "EDGES...",
}
LABELS_METADATA = {"help": "classes or annotations of the nodes", "flag": "FILE"}
RUN_METADATA = {"help": "a run folder", "positional": "RUN"}
OUT_METADATA = {"help": "the run folder", "flag": "DIR", "is_source": False}
# Settings whose value is a file path. Python callers may pass a table instead.
FILE_SETTINGS = (
    "split", "features", "flow", "start_state", "id_map", "term_names", "obo", "align_to", "names",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Arguments(RuntimeSettings):
    """A command's settings, and its inputs: the fields with `positional` or `flag` metadata."""

    command: ClassVar[str]
    needs_out: ClassVar[bool] = True  # on the command line
    # Settings of the inherited groups that are neither a flag nor a keyword.
    excluded_settings: ClassVar[tuple[str, ...]] = ("date_format",)

    # The overwrite policy (results/overwrite_policy.py) reads these.
    fits_embedding: ClassVar[bool] = False
    depends_on_embedding: ClassVar[bool] = False  # a new embedding invalidates the outputs
    continued_commands: ClassVar[tuple[str, ...]] = ()  # whose results on another graph it renews
    protected_files: ClassVar[tuple[tuple[str, str], ...]] = ()  # (command, file) not to replace

    @classmethod
    def get_defaults(cls, inputs: dict[str, Any]) -> dict[str, Any]:
        """Return the values that override the settings groups' defaults for `inputs`."""
        return {}

    def declare_outputs(self) -> list[OutputGroup]:
        """Return the tables and files that the command can write to a run directory."""
        return []

    def iter_ignored_settings(self) -> Iterator[IgnoredSettings]:
        """Yield the settings that have no effect with these inputs, and so are rejected."""
        yield from ()

    def invalidates_results(self, owner: str, record: dict[str, Any]) -> bool:
        """Return whether the command invalidates what `owner` wrote for the same embedding."""
        return False

    def find_output(self, file: str) -> OutputGroup | None:
        """Return the declaration of `file`, by its full name or else by its table name."""
        outputs = [OutputGroup("names", is_data_dependent=True), *self.declare_outputs()]
        groups = {name: group for group in outputs for name in group.names.split()}
        return groups.get(file) or groups.get(file.rpartition(".")[0])

    @staticmethod
    def is_embedding_dependent(command: str) -> bool:
        """Return `depends_on_embedding` of a command that is named in a stored summary."""
        return command in list_command_names() and load_command(command).depends_on_embedding

    def select_settings[SettingsT](self, settings_class: type[SettingsT]) -> SettingsT:
        """Return the values of one settings group as an instance of `settings_class`."""
        return extract_settings(self, settings_class)

    @classmethod
    def accepts_several_networks(cls) -> bool:
        return any(field.name == "graph" and is_variadic(field) for field in get_input_fields(cls))

    @property
    def settings(self) -> dict[str, Any]:
        """The command's settings by name, without its inputs."""
        names = (setting.name for setting in get_setting_fields(type(self)))
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class GraphArguments(NameSettings, FileSettings, Arguments):
    """Arguments of a command that reads one network."""

    graph: Any = field(metadata=EDGES_METADATA)


@cache
def list_command_names() -> list[str]:
    """Return the names of the command packages, without importing them."""
    modules = pkgutil.iter_modules(pipeline.__path__)
    return [module.name for module in modules if module.ispkg and module.name != "support"]


def load_command(name: str) -> type[Arguments]:
    """Import and return the declaration of the command `name`."""
    return getattr(import_module(f"{pipeline.__name__}.{name}"), f"{name.title()}Arguments")


def load_commands() -> dict[str, type[Arguments]]:
    """Return the declarations of all commands by name."""
    return {name: load_command(name) for name in list_command_names()}


def execute_command(args: Arguments) -> Any:
    """Import the command's stages, execute them and return the Result."""
    module = import_module(f"{pipeline.__name__}.{args.command}.execution")
    return getattr(module, args.command)(args)


def get_field_names(*settings_classes: type) -> set[str]:
    return {setting.name for group in settings_classes for setting in dataclasses.fields(group)}


def get_input_fields(arguments_class: type) -> list[dataclasses.Field]:
    """Return the fields that name a command's input data and its output directory."""
    fields = dataclasses.fields(arguments_class)
    return [field for field in fields if {"positional", "flag"} & {*field.metadata}]


def get_setting_fields(arguments_class: type[Arguments]) -> list[dataclasses.Field]:
    """Return the fields of the settings that a command accepts."""
    excluded_names = {field.name for field in get_input_fields(arguments_class)}
    excluded_names.update(arguments_class.excluded_settings)
    if not arguments_class.accepts_several_networks():
        excluded_names.add("network_column")
    fields = dataclasses.fields(arguments_class)
    return [field for field in fields if field.name not in excluded_names]


def is_variadic(input_field: dataclasses.Field) -> bool:
    """Return whether an input takes any number of command-line arguments."""
    return input_field.metadata.get("positional", "").endswith("...")


def get_input_sources(args: Arguments) -> list[Any]:
    """Return the files, tables and objects that a command reads; None for omitted ones."""
    sources = [getattr(args, name, None) for name in FILE_SETTINGS if name != "features"]
    sources += [source for source, _ in split_feature_sources(getattr(args, "features", None))]
    for input_field in get_input_fields(type(args)):
        if input_field.metadata.get("is_source", True):
            value = getattr(args, input_field.name)
            is_list = is_variadic(input_field) and isinstance(value, list | tuple)
            sources += value if is_list else [value]
    return sources
