"""Terminate within two seconds of a signal, even during a native call.

Python runs signal handlers only between the main thread's bytecodes, and a native call may take
hours, so a thread terminates the process. A call that holds the GIL blocks that thread too; a
watchdog process then sends SIGKILL.
"""

import contextlib
import io
import logging
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

import psutil

CLEANUP_TIMEOUT_SECONDS = 0.8  # to release the run lock and remove Spark's files
# Reads signal numbers from the wakeup fd, forwards the first handled one, and waits for our exit.
# If it has to kill this process, a child JVM exits when its standard input closes.
WATCHDOG_SCRIPT = """
import os, sys, time
parent = os.getppid()
while (number := os.read(0, 1)) not in (b"", b"\\0"):
    if str(number[0]) in sys.argv:
        os.write(1, number)
        deadline = time.monotonic() + 1.5
        while os.getppid() == parent:
            if time.monotonic() > deadline:
                os.kill(parent, 9)
            time.sleep(0.02)
        break
"""


@contextlib.contextmanager
def handle_termination_signals() -> Iterator[None]:
    """On SIGTERM or SIGINT, unwind the block if possible, then end the process tree."""
    if threading.current_thread() is not threading.main_thread() or os.name != "posix":
        yield
        return
    # A notebook interrupts a cell with SIGINT, which must not terminate its kernel.
    signals = [signal.SIGTERM] if "ipykernel" in sys.modules else [signal.SIGTERM, signal.SIGINT]
    watchdog_command = [
        sys.executable,
        "-I",
        "-S",
        "-c",
        WATCHDOG_SCRIPT,
        *(str(signal_number.value) for signal_number in signals),
    ]
    pipe, cleanup_done = subprocess.PIPE, threading.Event()
    with subprocess.Popen(
        watchdog_command, stdin=pipe, stdout=pipe, start_new_session=True
    ) as watchdog:
        assert watchdog.stdin
        os.set_blocking(watchdog.stdin.fileno(), False)
        previous_wakeup_fd = signal.set_wakeup_fd(watchdog.stdin.fileno())
        previous_handler = signal.signal(
            signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number)
        )
        excluded_processes = set(psutil.Process().children(recursive=True))  # pre-existing children
        termination_thread = threading.Thread(
            target=_terminate_on_signal,
            args=(watchdog, excluded_processes, cleanup_done),
            daemon=True,
        )
        termination_thread.start()
        try:
            yield
        finally:
            cleanup_done.set()
            signal.set_wakeup_fd(previous_wakeup_fd)
            with contextlib.suppress(BrokenPipeError):
                os.write(watchdog.stdin.fileno(), b"\0")  # no EOF after a fork
            termination_thread.join()  # after a signal, this does not return
            signal.signal(signal.SIGTERM, previous_handler or signal.SIG_DFL)


def _terminate_on_signal(
    watchdog: subprocess.Popen, excluded_processes: set, cleanup_done: threading.Event
) -> None:
    """Wait for the watchdog to report a signal, then end the children and this process."""
    assert watchdog.stdout
    if not (signal_byte := watchdog.stdout.read(1)):
        return
    deadline, exit_code = time.monotonic() + CLEANUP_TIMEOUT_SECONDS, 128 + signal_byte[0]
    try:
        message = "Stopped by a signal. Run the same command again to resume."
        logging.getLogger(__name__).error(message, extra={"fields": {"exit_code": exit_code}})
        logging.disable()  # later records only report broken connections
        sys.stderr = io.StringIO()  # silences pyspark's threads and warnings
        children = [
            child
            for child in psutil.Process().children(recursive=True)
            if child not in excluded_processes
        ]
        for send_signal in (psutil.Process.terminate, psutil.Process.kill):
            for process in children:
                with contextlib.suppress(psutil.Error):
                    send_signal(process)
            children = psutil.wait_procs(children, max(0.1, deadline - time.monotonic()))[1]
        cleanup_done.wait(deadline - time.monotonic())
    finally:
        os._exit(exit_code)
