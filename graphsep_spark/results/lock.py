"""Mutual exclusion for a run directory: a file lock where supported, and otherwise a lease."""

import errno
import json
import logging
import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from graphsep_spark.errors import StorageError
from graphsep_spark.storage.checksums import validate_or_none
from graphsep_spark.storage.files import (
    compute_digest,
    create_exclusively,
    list_names,
    read_json,
    remove_paths,
    write_json,
)
from graphsep_spark.storage.urls import is_local

log = logging.getLogger(__name__)
LEASE_SECONDS = 60
RENEWALS_PER_LEASE = 6
UNSUPPORTED_LOCK_ERRNOS = (errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK)


@contextmanager
def lock_directory(private_url: str, run_url: str) -> Iterator[Callable[[], None]]:
    """Hold a lock in `private_url`, or raise StorageError. A killed run's lock expires.

    Yields a function that raises if the lock was lost, as happens to a stalled run's lease.
    """
    busy_error = StorageError(
        f"Another run is using {run_url}. Wait for it, or choose another --out."
    )
    with ExitStack() as stack:
        if _is_flock_shared(private_url) and _try_file_lock(
            f"{private_url}/lock", stack, busy_error
        ):
            yield lambda: None
        else:
            yield stack.enter_context(_hold_lease(f"{private_url}/leases", busy_error))


def _is_flock_shared(url: str) -> bool:
    """Return whether every process that can reach `url` would see a `flock` on it.

    On a FUSE mount, such as a Databricks volume, the lock is local to that mount.
    """
    if not is_local(url) or os.name != "posix":
        return False
    path = Path(url).resolve()
    type_by_mount = {mount.mountpoint: mount.fstype for mount in psutil.disk_partitions(all=True)}
    mount_types = (
        type_by_mount[str(parent)] for parent in path.parents if str(parent) in type_by_mount
    )
    return "fuse" not in next(mount_types, "")


def _try_file_lock(path: str, stack: ExitStack, busy_error: StorageError) -> bool:
    """Acquire `flock` on `path`, and return False if the mount does not support it."""
    import fcntl

    file = stack.enter_context(open(path, "ab"))  # noqa: SIM115
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise busy_error from None
    except OSError as error:
        if error.errno in UNSUPPORTED_LOCK_ERRNOS:
            return False
        raise
    stack.callback(fcntl.flock, file, fcntl.LOCK_UN)  # a forked child would inherit the lock
    return True


@dataclass(frozen=True)
class _Lease:
    """Content of a lease file. The field names are its JSON keys."""

    holder: str
    until: float
    machine: str
    process: int


@contextmanager
def _hold_lease(lease_directory: str, busy_error: StorageError) -> Iterator[Callable[[], None]]:
    """Acquire, renew and release a lease.

    Leases are numbered. Of the runs that find the last one expired, only one can create the next.
    """
    expired_leases = _read_leases(lease_directory)
    for lease_number, lease in expired_leases.items():
        if lease and not _wait_for_expiry(f"{lease_directory}/{lease_number}.json", lease):
            raise busy_error
    lease_number, stop_event = max(expired_leases, default=0) + 1, threading.Event()
    url = f"{lease_directory}/{lease_number}.json"
    new_lease = _Lease(
        uuid.uuid4().hex, time.time() + LEASE_SECONDS, _get_machine_id(), os.getpid()
    )

    def is_holder() -> bool:
        return getattr(_read_lease(url), "holder", None) == new_lease.holder

    try:
        create_exclusively(url, json.dumps(vars(new_lease)).encode())
    except OSError:  # stores raise different errors for a failed precondition
        if lease_number not in _list_lease_numbers(lease_directory):
            raise
        if not is_holder():  # a write that was stored but retried conflicts with itself
            raise busy_error from None

    def verify_lease() -> None:
        if not is_holder() or max(_list_lease_numbers(lease_directory)) > lease_number:
            raise busy_error

    def renew_periodically() -> None:
        while not stop_event.wait(LEASE_SECONDS / RENEWALS_PER_LEASE):
            with suppress(Exception):  # the next attempt may succeed
                if is_holder():
                    write_json(url, vars(replace(new_lease, until=time.time() + LEASE_SECONDS)))

    renewal_thread = threading.Thread(target=renew_periodically, daemon=True)
    try:
        # Since the listing, a stalled run may have resumed, or a new run restarted the numbering.
        if (
            not _read_leases(lease_directory).items()
            <= (expired_leases | {lease_number: new_lease}).items()
        ):
            raise busy_error
        remove_paths(
            *(f"{lease_directory}/{expired_number}.json" for expired_number in expired_leases)
        )
        renewal_thread.start()
        yield verify_lease
    finally:
        stop_event.set()
        if renewal_thread.is_alive():
            renewal_thread.join()
        if is_holder():
            remove_paths(url)


def _wait_for_expiry(url: str, lease: _Lease) -> bool:
    """Return whether the lease's holder is dead.

    A lease from another machine is polled until it expires or is renewed, so that an immediate
    retry after a crash is not rejected.
    """
    remaining_seconds = min(lease.until - time.time(), LEASE_SECONDS)
    if remaining_seconds <= 0:
        return True
    if lease.machine == _get_machine_id():
        try:
            return psutil.Process(lease.process).status() == psutil.STATUS_ZOMBIE
        except (psutil.NoSuchProcess, ValueError, OverflowError):
            return True
    log.info(
        "Another run has a lease on the run folder. Waiting up to %.0f s for it to expire.",
        remaining_seconds,
    )
    deadline = time.monotonic() + remaining_seconds
    while time.monotonic() < deadline:
        time.sleep(LEASE_SECONDS / 30)
        if (current_lease := _read_lease(url)) != lease:
            return current_lease is None
    return True


def _get_machine_id() -> str:
    """Return an id of the host, boot and PID namespace. Containers may share a host name."""
    namespace_path = "/proc/self/ns/pid"
    namespace_id = os.readlink(namespace_path) if os.path.islink(namespace_path) else ""
    return compute_digest(socket.gethostname(), psutil.boot_time(), namespace_id)


def _list_lease_numbers(lease_directory: str) -> list[int]:
    matches = (re.fullmatch(r"([1-9]\d{0,17})\.json", name) for name in list_names(lease_directory))
    return [int(match[1]) for match in matches if match]


def _read_leases(lease_directory: str) -> dict[int, _Lease | None]:
    return {
        number: _read_lease(f"{lease_directory}/{number}.json")
        for number in _list_lease_numbers(lease_directory)
    }


def _read_lease(url: str) -> _Lease | None:
    return validate_or_none(read_json(url), _Lease)
