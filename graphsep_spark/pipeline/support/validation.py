"""Build and validate a command's arguments from keywords and a YAML file."""

import copy
import dataclasses
import os
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from graphsep_spark.embedding.matrices.representations import GRAPHLETS, get_representation
from graphsep_spark.errors import InputError, format_suggestion
from graphsep_spark.pipeline.support.arguments import (
    FILE_SETTINGS,
    Arguments,
    get_input_fields,
    get_input_sources,
    get_setting_fields,
    load_commands,
)
from graphsep_spark.redaction import redact_credentials, strip_user_info, validate_url
from graphsep_spark.settings.option import format_flag
from graphsep_spark.settings.runtime import RuntimeSettings
from graphsep_spark.summary_records import to_json_value

CLUSTER_SETTINGS = ("dask", "master")
COMPONENT_SETTINGS = {"all_components", "largest_component"}
PAPER_PRESET = {"solver": "textbook", "largest_component": True}
OBJECT_SETTINGS = ("dask", *FILE_SETTINGS)  # may be a Dask client or a table in Python


def build_arguments[ArgumentsT: Arguments](
    arguments_class: type[ArgumentsT],
    keywords: dict[str, Any],
    defaults: dict[str, Any] | None = None,
) -> ArgumentsT:
    """Return validated arguments. `keywords` override the YAML `config`, then `defaults`.

    A setting that the command ignores is an error only if it is in `keywords`.
    """
    inputs = {
        input_field.name: keywords[input_field.name]
        for input_field in get_input_fields(arguments_class)
        if input_field.name in keywords
    }
    if isinstance(graph := inputs.get("graph"), list) and [*map(type, graph[:2])] == [str]:
        inputs["graph"] = graph[0]  # the only one of the command line's EDGES...
    explicit_settings = {
        name: _to_builtin_value(value) for name, value in keywords.items() if name not in inputs
    }
    _check_addresses(inputs | explicit_settings)
    setting_names = {setting.name for setting in get_setting_fields(arguments_class)}
    for name in sorted(explicit_settings.keys() - setting_names):
        raise _build_unknown_setting_error(name, setting_names)
    if not isinstance(inputs.get("more", ()), list | tuple):
        raise InputError("`more` is a list of run folders or networks.")
    command_defaults = arguments_class.get_defaults(inputs)
    values = (defaults or {}) | command_defaults
    if (config := explicit_settings.pop("config", None)) is not None:
        file_settings = _read_yaml(config)
        if explicit_settings.keys() & COMPONENT_SETTINGS:  # either alias overrides both
            file_settings = {
                name: file_settings[name] for name in {*file_settings} - COMPONENT_SETTINGS
            }
        values |= file_settings
    values = {name: values[name] for name in values.keys() & setting_names} | explicit_settings
    if values.get("all_components") and values.get("largest_component"):
        raise InputError("all_components and largest_component are mutually exclusive.")
    if values.get("preset") == "paper":
        values = PAPER_PRESET | values
    object_settings = {
        name: values.pop(name)
        for name in OBJECT_SETTINGS
        if not isinstance(values.get(name), str | int | None)
    }
    args = _coerce_values(arguments_class, inputs | values)
    _validate_runtime_settings(args)
    args = dataclasses.replace(args, **object_settings, **_normalize_settings(vars(args)))
    _reject_pipes(args)
    _reject_ignored_settings(args, {*explicit_settings}, command_defaults)
    return args


def _reject_ignored_settings(
    args: Arguments, explicit_names: set[str], defaults: dict[str, Any]
) -> None:
    """Raise InputError if an ignored setting in `explicit_names` has a non-default value."""
    ignored_settings = list(args.iter_ignored_settings())
    if "largest_component" in args.excluded_settings and vars(args)["largest_component"]:
        ignored_settings.append(({"all_components"}, "commands that can exclude components"))
    for names, purpose in ignored_settings:
        for name in sorted(names & explicit_names):
            default = defaults.get(name, getattr(type(args), name))
            if to_json_value(getattr(args, name)) != to_json_value(default):
                raise InputError(f"{format_flag(name)} is for {purpose}. Remove it.")


def _reject_pipes(args: Any) -> None:
    """Raise InputError for a pipe or device, because each input is read several times."""
    for path in (
        source for source in get_input_sources(args) if isinstance(source, str | os.PathLike)
    ):
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            raise InputError(
                f"{path} is a pipe or a device, which can be read only once. Pass the file itself,"
                " compressed or not, or save the data to one first."
            )


@cache
def _get_commands_by_setting() -> dict[str, list[str]]:
    """Return the names of the commands that accept each setting."""
    commands_by_setting: dict[str, list[str]] = {}
    for command, arguments_class in load_commands().items():
        for setting in get_setting_fields(arguments_class):
            commands_by_setting.setdefault(setting.name, []).append(command)
    return commands_by_setting


@cache
def _build_all_settings_class() -> type:
    """Return a dataclass with the settings of all commands, to validate a YAML file."""
    fields_by_name = {
        setting.name: setting
        for arguments_class in load_commands().values()
        for setting in get_setting_fields(arguments_class)
    }
    fields = [(name, setting.type, copy.copy(setting)) for name, setting in fields_by_name.items()]
    return dataclasses.make_dataclass("Settings", fields)


def _build_unknown_setting_error(name: str, valid_names: set[str]) -> InputError:
    """Return an error that names the commands that accept `name`, or a similar setting."""
    if commands := _get_commands_by_setting().get(name):
        return InputError(f"The setting '{name}' has no use here. It is for {', '.join(commands)}.")
    return InputError(
        f"There is no setting '{name}'.{format_suggestion(name, sorted(valid_names))}"
    )


def _to_builtin_value(value: Any) -> Any:
    """Convert a path object to str and a NumPy scalar to a Python scalar."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if getattr(value, "shape", None) == () else value


def _check_addresses(values: dict[str, Any]) -> None:
    """Validate each string value as a URL, except for cluster addresses."""
    for name, value in values.items():
        for item in value if isinstance(value, list) and name in ("graph", "more") else [value]:
            if isinstance(item, str) and name not in CLUSTER_SETTINGS:
                validate_url(item)


def _read_yaml(url: str) -> dict[str, Any]:
    """Return the validated settings in a YAML file, which may be those of any command."""
    import fsspec
    import yaml

    try:
        with fsspec.open(url, "rb") as file:
            content = yaml.safe_load(file) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(
            redact_credentials(f"The settings in {url} cannot be read: {error}")
        ) from None
    if not isinstance(content, dict):
        raise InputError(
            redact_credentials(f"{url} must contain lines of the form `setting: value`.")
        )
    settings = {str(name).replace("-", "_"): value for name, value in content.items()}
    _check_addresses(settings)
    for name in sorted(settings.keys() - _get_commands_by_setting().keys()):
        raise _build_unknown_setting_error(name, set(_get_commands_by_setting()))
    _normalize_settings(vars(_coerce_values(_build_all_settings_class(), settings)))
    return settings


@cache
def _get_type_adapter(arguments_class: Any) -> TypeAdapter:
    return TypeAdapter(arguments_class)


def _coerce_values(arguments_class: Any, values: dict[str, Any]) -> Any:
    """Convert `values` to an `arguments_class` instance, or raise InputError."""
    try:
        return _get_type_adapter(arguments_class).validate_python(values)
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        constraints = [detail["msg"] for detail in error.errors() if detail["loc"][0] == name]
        message = f"{name} cannot be {values[str(name)]!r}. {'. Or: '.join(constraints)}."
        raise InputError(redact_credentials(message)) from None


def _validate_runtime_settings(settings: RuntimeSettings) -> None:
    """Raise InputError for an invalid memory size or a conflicting engine and master."""
    try:
        byte_limits = settings.memory_bytes, settings.task_bytes, settings.driver_bytes
        min_bytes = min(*byte_limits, settings.jvm_bytes)
    except ValueError:
        raise InputError("memory and task_memory are sizes, such as 512MB or 16GB.") from None
    if min_bytes < 1000:
        raise InputError("memory and task_memory need a unit, as in 16GB, and 1kB at least.")
    if settings.master and settings.engine == "local":
        raise InputError("master names a Spark cluster, so engine cannot be local.")


def _normalize_settings(values: dict[str, Any]) -> dict[str, Any]:
    """Return canonical values for settings with aliases. Raise InputError on conflicts."""
    addresses = {
        name: values[name] for name in CLUSTER_SETTINGS if isinstance(values.get(name), str)
    }
    normalized: dict[str, Any] = {
        name: strip_user_info(address) for name, address in addresses.items()
    }
    if name := values.get("representation"):
        normalized["representation"] = (
            "auto" if name.lower() == "auto" else get_representation(name).name
        )
    if values.get("all_components") is not None:
        normalized["largest_component"] = not values["all_components"]
    if isinstance(dim := values.get("dim"), int) and dim < 1:
        raise InputError("dim must be 1 or more, or auto.")
    if "graphlets" in values:
        if not values["graphlets"] or not set(values["graphlets"]) <= set(GRAPHLETS):
            raise InputError(f"graphlets must be among 0 to {GRAPHLETS[-1]}.")
        normalized["graphlets"] = tuple(sorted(set(values["graphlets"])))
    sample_rate, top_k = values.get("sample_rate"), values.get("top_k")
    if values.get("exact") and (sample_rate not in (None, 1) or top_k):
        raise InputError("exact rules out sample_rate and top_k.")
    if sample_rate == 1:
        normalized |= {"sample_rate": None, "exact": not top_k}
    return normalized
