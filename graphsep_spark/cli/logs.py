"""Logging to standard error, as text or as JSON lines."""

import json
import logging
import warnings
from datetime import UTC, datetime

from graphsep_spark.redaction import redact_credentials
from graphsep_spark.settings.reading import UnusedInputWarning


class _TextFormatter(logging.Formatter):
    """Formats a record as a redacted line with a time or error prefix."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = (
            "graphsep: error:" if record.levelno >= logging.ERROR else self.formatTime(record, "%X")
        )
        return redact_credentials(f"{prefix} {super().format(record)}")


class _JsonFormatter(logging.Formatter):
    """Formats a record as a redacted JSON object."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": super().format(record),
        }
        return json.dumps(redact_credentials(entry | getattr(record, "fields", {})))


def configure_logging(log_format: str) -> None:
    """Send the package's log to standard error in `log_format`."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if log_format == "json" else _TextFormatter())
    logger = logging.getLogger("graphsep_spark")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(logging.INFO)
    warnings.simplefilter("ignore", UnusedInputWarning)  # it is also logged
