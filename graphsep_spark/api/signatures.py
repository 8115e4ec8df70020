"""Derive a public function's signature and `Parameters` from its argument dataclass."""

import dataclasses
import inspect
import textwrap
from collections.abc import Callable
from functools import wraps
from typing import Any

from graphsep_spark.pipeline.support.arguments import (
    Arguments,
    get_input_fields,
    get_setting_fields,
)
from graphsep_spark.pipeline.support.validation import build_arguments
from graphsep_spark.redaction import redact_error

PYTHON_HELP_OVERRIDES = {
    "graph": "a path, a pandas or Spark DataFrame, a GraphFrame, a Spark table's name, a SciPy"
    " sparse matrix, a NetworkX graph or a list of pairs",
    "labels": "classes or annotations of the nodes: a path, a DataFrame, a dict or an array",
    "out": "a run folder in which to also write the results",
    "dask": "address of a Dask scheduler, a Client, or `spark` for workers on Spark's executors"
    " (default: threads in this process)",
}


def accept_arguments[**Keywords, ArgumentsT: Arguments, ReturnT](
    arguments_class: Callable[Keywords, ArgumentsT],
) -> Callable[[Callable[[ArgumentsT], ReturnT]], Callable[Keywords, ReturnT]]:
    """Return a decorator that gives `function(args)` the parameters of `arguments_class`.

    Type checkers and editors see the dataclass's constructor, and notebooks its signature.
    """
    dataclass_type: Any = arguments_class
    signature = inspect.signature(arguments_class)
    fields = [*get_input_fields(dataclass_type), *get_setting_fields(dataclass_type)]
    names = {field.name for field in fields}
    parameters = [parameter for name, parameter in signature.parameters.items() if name in names]
    signature = signature.replace(parameters=parameters)
    keyword_only = inspect.Parameter.KEYWORD_ONLY
    positional_signature = inspect.Signature(
        [parameter for parameter in signature.parameters.values() if parameter.kind != keyword_only]
    )

    def decorate_function(function: Callable[[ArgumentsT], ReturnT]) -> Callable[Keywords, ReturnT]:
        @wraps(function)
        def call_function(*args: Keywords.args, **kwargs: Keywords.kwargs) -> ReturnT:
            positional_kwargs = {
                name: kwargs.pop(name) for name in positional_signature.parameters if name in kwargs
            }
            try:
                inputs = positional_signature.bind(*args, **positional_kwargs).arguments
                return function(build_arguments(dataclass_type, inputs | kwargs))
            except Exception as error:  # a previous run is opened before the run's own redaction
                redact_error(error)
                raise

        return_annotation = inspect.signature(function).return_annotation
        vars(call_function)["__signature__"] = signature.replace(
            return_annotation=return_annotation
        )
        entries = _format_parameter_docs(dataclass_type, signature)
        parameters_section = f"Parameters\n----------\n{entries}\n\nReturns\n"
        call_function.__doc__ = inspect.cleandoc(function.__doc__ or "").replace(
            "Returns\n", parameters_section, 1
        )
        return call_function

    return decorate_function


def _format_parameter_docs(arguments_class: type[Arguments], signature: inspect.Signature) -> str:
    """Return the numpydoc entries of the parameters in `signature`."""
    help_texts = {
        field.name: field.metadata["help"] for field in dataclasses.fields(arguments_class)
    } | PYTHON_HELP_OVERRIDES
    if arguments_class.accepts_several_networks():
        help_texts["graph"] += "; or a list or dict of several networks"
    lines = []
    for name, parameter in signature.parameters.items():
        default = "" if parameter.default is parameter.empty else f", default {parameter.default!r}"
        lines.append(f"{name} : {inspect.formatannotation(parameter.annotation)}{default}")
        sentence = f"{help_texts[name][0].upper()}{help_texts[name][1:]}."
        lines.append(textwrap.indent(textwrap.fill(sentence, 92), "    "))
    return "\n".join(lines)
