import logging

import pytest


@pytest.fixture(autouse=True)
def reset_logging():
    """Remove the CLI's log handler, whose stream pytest closes after the test."""
    yield
    log = logging.getLogger("graphsep_spark")
    log.handlers, log.propagate = [], True
    log.setLevel(logging.NOTSET)
