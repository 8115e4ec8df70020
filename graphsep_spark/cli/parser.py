"""The argument parser, generated from the settings' declarations."""

import argparse
import inspect
from dataclasses import MISSING, Field
from typing import Any, Literal, NoReturn, get_args, get_origin

from graphsep_spark.pipeline.support.arguments import (
    Arguments,
    get_input_fields,
    get_setting_fields,
    is_variadic,
    list_command_names,
    load_command,
)
from graphsep_spark.redaction import redact_credentials
from graphsep_spark.settings.option import format_flag
from graphsep_spark.settings.runtime import RuntimeSettings

# The order in `--help`. The other commands follow alphabetically.
LEADING_COMMANDS = ("demo", "run", "predict", "prioritize", "links", "explain", "embed", "update")
COMMON_SETTINGS = (
    *("representation", "dim", "graphlets", "export", "features", "largest_component"),
    *("directed", "weighted", "bipartite"),
    *("memory", "engine", "dask", "seed", "overwrite", "config"),
)


def parse_arguments(argv: list[str]) -> dict[str, Any]:
    """Return only the flags in `argv`, so that a --config file can supply the others."""
    parser = _RedactingParser(
        prog="graphsep",
        description="Linearly separable network embeddings from graphlets, on Spark and Dask.",
    )
    parser.add_argument(
        "--version",
        action=_VersionAction,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show the version and exit",
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    names = sorted(list_command_names(), key=lambda name: [*LEADING_COMMANDS, name].index(name))
    for name in [name for name in names if name in argv[:1]] or names:
        arguments_class = load_command(name)
        description = arguments_class.__doc__ or ""
        subparser = subparsers.add_parser(
            name,
            help=description[:1].lower() + description[1:-1],
            description=description,
            usage=_format_usage(arguments_class),
            prog=f"graphsep {name}",
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        if name in argv[:1]:
            _add_inputs(subparser, arguments_class)
            _add_settings(subparser, arguments_class)
    return vars(parser.parse_args(argv))


def _is_required(field: Field, arguments_class: type[Arguments]) -> bool:
    return arguments_class.needs_out if field.name == "out" else field.default is MISSING


def _format_usage(arguments_class: type[Arguments]) -> str:
    """Return a command's usage line, with optional inputs in brackets."""
    tokens = ["%(prog)s"]
    for field in sorted(
        get_input_fields(arguments_class), key=lambda field: "flag" in field.metadata
    ):
        token = (
            field.metadata.get("positional")
            or f"{format_flag(field.name)} {field.metadata['flag']}"
        )
        tokens.append(token if _is_required(field, arguments_class) else f"[{token}]")
    return " ".join([*tokens, "[options]"])


def _add_inputs(parser: argparse.ArgumentParser, arguments_class: type[Arguments]) -> None:
    """Add a command's positional arguments and input flags to `parser`."""
    for field in get_input_fields(arguments_class):
        metadata = field.metadata
        if "positional" in metadata:
            nargs_options: dict[str, Any] = {"nargs": "?"} if field.default is None else {}
            if is_variadic(field):
                nargs_options["nargs"] = "+" if field.default is MISSING else "*"
            metavar = metadata["positional"].rstrip(".")
            parser.add_argument(field.name, metavar=metavar, help=metadata["help"], **nargs_options)
        else:
            display_options = {"metavar": metadata["flag"], "help": metadata["help"]}
            parser.add_argument(
                format_flag(field.name),
                required=_is_required(field, arguments_class),
                **display_options,
            )


def _add_settings(parser: argparse.ArgumentParser, arguments_class: type[Arguments]) -> None:
    """Add the common settings first, and the others grouped by their declaring module."""
    settings = {field.name: field for field in get_setting_fields(arguments_class)}
    titles = dict.fromkeys((name for name in COMMON_SETTINGS if name in settings), "common")
    for group in sorted(arguments_class.__mro__, key=lambda group: group is RuntimeSettings):
        group_title = group.__module__.removesuffix(".settings").rpartition(".")[2]
        for name in inspect.get_annotations(group):
            if name in settings:
                titles.setdefault(name, group_title)
    sections = {
        title: parser.add_argument_group(f"{title} settings")
        for title in dict.fromkeys(titles.values())
    }
    for name, title in titles.items():
        sections[title].add_argument(format_flag(name), **_build_flag_options(settings[name]))


def _build_flag_options(field: Field) -> dict[str, Any]:
    """Return `add_argument` options. Values stay strings until they are validated."""
    help_text, default = field.metadata["help"], field.default
    if default is not None and default is not False and default != ():
        default_text = ",".join(map(str, default)) if isinstance(default, tuple) else default
        help_text = f"{help_text} (default: {default_text})"
    options: dict[str, Any] = {"help": help_text.replace("%", "%%"), "metavar": "X"}
    value_types = (
        [field.type] if get_origin(field.type) in (None, Literal, tuple) else get_args(field.type)
    )
    value_types = [value_type for value_type in value_types if value_type is not type(None)]
    if value_types == [bool]:
        return {"help": options["help"], "action": argparse.BooleanOptionalAction}
    if get_origin(value_types[0]) is tuple:
        return options | {"type": _split_commas, "metavar": "A,B"}
    if get_origin(value_types[0]) is Literal:
        return options | {"metavar": "|".join(map(str, get_args(value_types[0])))}
    return options | {"metavar": "N" if value_types[0] is int else "X"}


def _split_commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


class _RedactingParser(argparse.ArgumentParser):
    """An ArgumentParser that redacts credentials in its error messages."""

    def error(self, message: str) -> NoReturn:
        super().error(redact_credentials(message))


class _VersionAction(argparse.Action):
    """Prints the package version, which is looked up only on request."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib.metadata import version

        print(version("graphsep-spark"))
        parser.exit()
