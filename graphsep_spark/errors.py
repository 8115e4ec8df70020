"""User-facing exceptions. Each message states the cause and, where there is one, the fix."""

import difflib


class GraphsepError(Exception):
    """Base class of the package's exceptions. `exit_code` is the command's exit status."""

    exit_code = 1


class InputError(GraphsepError, ValueError):
    """A file, object or setting is invalid. Retrying does not help."""

    exit_code = 2


class CorruptionError(InputError):
    """A stored file is missing or does not match its checksum."""


class TooLargeError(GraphsepError):
    """The work would exceed a memory or work limit. The message gives the estimated size."""

    exit_code = 3


class SetupError(GraphsepError):
    """A dependency or service is not installed or is unreachable."""

    exit_code = 4


class StorageError(GraphsepError):
    """The run directory is locked or its disk is full. A retry may succeed."""

    exit_code = 75  # EX_TEMPFAIL


def format_suggestion(name: str, valid_names: list[str]) -> str:
    """Return a "Did you mean" suffix with the closest valid name, or an empty string."""
    close_matches = difflib.get_close_matches(name, valid_names, 1)
    return f" Did you mean '{close_matches[0]}'?" if close_matches else ""
