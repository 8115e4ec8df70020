"""Redaction of credentials from logs, errors and summaries."""

import re
import traceback
from typing import Any
from urllib.parse import urlsplit

from graphsep_spark.errors import InputError

# These patterns only locate URLs in text. A password may contain spaces.
URL_PATTERN = re.compile(r"(?<=\w://)(\S+)((?: (?!\S*://)[^\s@]*)*@\S*)?")
# Signed URLs carry secrets in the query string, and Spark Connect URLs after a semicolon.
PARAMETER_PATTERN = re.compile(r"([?;#])[^\s'\"]*=[^\s'\"]*")
TOKEN_PATTERN = re.compile(r"(?<=\btoken=)[^\s'\"]+")  # Spark Connect prints it outside the URL


def redact_credentials(value: Any) -> Any:
    """Return `value` with the user information and parameters of every URL masked."""
    if isinstance(value, str):
        return TOKEN_PATTERN.sub("***", URL_PATTERN.sub(_mask_url, value))
    if isinstance(value, dict):
        return {redact_credentials(key): redact_credentials(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [redact_credentials(item) for item in value]
    return value


def redact_error(error: BaseException) -> None:
    """Redact `error` in place, and drop its cause if the traceback contains a credential."""
    error.args = tuple(
        redact_credentials(argument) if isinstance(argument, str) else argument
        for argument in error.args
    )
    for attribute in ("filename", "strerror") if isinstance(error, OSError) else ():
        if isinstance(text := getattr(error, attribute), str):
            setattr(error, attribute, redact_credentials(text))
    if any(redact_credentials(line) != line for line in traceback.format_exception(error)):
        error.__cause__ = error.__context__ = None


def strip_user_info(address: str) -> str:
    """Remove user information from a Dask or Spark address, which would be logged."""
    server, parameter_separator, parameters = address.partition("/;")  # these may contain an @
    scheme, separator, authority = server.partition("://")
    if "@" not in server:
        return address
    return (
        (scheme + separator if authority else "")
        + server.rpartition("@")[2]
        + parameter_separator
        + parameters
    )


def validate_url(url: str) -> None:
    """Reject a URL whose password would be parsed as a port and echoed in library errors."""
    if "://" in url and "@" in url and not _has_valid_port(url.partition("://")[2]):
        raise InputError(
            f"{redact_credentials(url)} is not a valid URL. In a user name or password, encode"
            " / as %2F, ? as %3F, # as %23, [ as %5B and ] as %5D."
        ) from None


def _mask_url(match: re.Match[str]) -> str:
    """Return the masked replacement for a match of `URL_PATTERN`."""
    address, trailing_text = match[1], match[2] or ""
    if trailing_text and "@" not in address and not _has_valid_port(address):
        address, trailing_text = address + trailing_text, ""
    # A key may contain a slash, so everything before the last @ is treated as user information.
    user_info, at_sign, location = address.rpartition("@")
    if PARAMETER_PATTERN.search(user_info):
        location = "***"  # the @ may be inside a parameter, followed by the rest of a secret
    return "***@" * bool(at_sign) + PARAMETER_PATTERN.sub(r"\1***", location) + trailing_text


def _has_valid_port(address: str) -> bool:
    try:
        _ = urlsplit(f"//{address}").port
    except ValueError:
        return False
    return True
