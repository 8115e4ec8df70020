"""Progress reporting: a bar in a terminal or notebook, and log lines elsewhere."""

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)
LOG_INTERVAL_SECONDS = 15


def track_progress[T](items: Iterable[T], label: str | None, total: int) -> Iterator[T]:
    """Yield `items` and report progress toward `total`, unless `label` is None."""
    if label is None:
        yield from items
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        from tqdm import tqdm

        yield from tqdm(items, desc=label, total=total, leave=False, delay=0.5)
    else:
        last_log_time = time.monotonic()
        for completed_count, item in enumerate(items, 1):
            if time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
                log.info("%s: %d of %d", label, completed_count, total)
                last_log_time = time.monotonic()
            yield item


@contextmanager
def log_elapsed_time(label: str) -> Iterator[None]:
    """Log the elapsed time periodically during a call whose progress is not measurable."""
    start_time, stop_event = time.monotonic(), threading.Event()

    def log_periodically() -> None:
        interval_seconds = 2.0
        while not stop_event.wait(interval_seconds):
            log.info("%s: %.0f s so far", label, time.monotonic() - start_time)
            interval_seconds = min(2 * interval_seconds, LOG_INTERVAL_SECONDS)

    threading.Thread(target=log_periodically, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
