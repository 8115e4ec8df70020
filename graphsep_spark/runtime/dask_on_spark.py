"""A Dask cluster hosted on Spark: the scheduler in the driver and one worker per executor.

A Spark task starts each worker process and returns, because Spark stages and Dask stages
alternate and need the same slots. All connections use TLS with a key generated for the run.
"""

import logging
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from graphsep_spark.errors import SetupError
from graphsep_spark.runtime.limits import Limits

if TYPE_CHECKING:
    from graphsep_spark.runtime.spark import SparkEngine

LAUNCH_INTERVAL_SECONDS = 15  # below Spark's executor idle timeout of 60 s
JOIN_TIMEOUT_SECONDS = 60
PROBE_TIMEOUT_SECONDS = 10
MAX_CLOCK_SKEW = timedelta(days=1)  # between the driver and an executor
# Dask processes always serve health and metrics endpoints over unencrypted HTTP.
LOOPBACK_HTTP_OPTIONS: dict[str, Any] = {"dashboard_address": "127.0.0.1:0"}


@contextmanager
def open_hosted_client(engine: "SparkEngine", limits: Limits) -> Iterator[Any]:
    """Yield a Dask client, launching workers on current executors and on later ones."""
    from distributed import Client, LocalCluster

    from graphsep_spark.runtime.dask_cluster import PROBE_KEY_PREFIX

    _check_driver_reachable(engine)
    security, stop_event = _create_security(), threading.Event()
    cluster = LocalCluster(
        n_workers=0,
        host=engine.driver_host,
        security=security,
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.ERROR,
        **LOOPBACK_HTTP_OPTIONS,
    )
    slot_count, bytes_per_thread = engine.slot_count, max(2 * limits.task_bytes, 10**9)
    launcher = _WorkerLauncher(
        cluster.scheduler_address, security, engine.executor_cores, slot_count, bytes_per_thread
    )

    def launch_missing_workers() -> None:
        # Failures are returned, because Spark would retry a task that raised.
        if not all(engine.map(launcher.launch_worker, range(engine.slot_count))):
            raise SetupError(
                f"A Dask worker failed to join {launcher.scheduler_address}; see its executor's"
                " log. Executors must be able to reach the driver and each other on any port."
            )

    def launch_workers_periodically() -> None:
        # These jobs also stop dynamic allocation from releasing the executors, so they run only
        # while Dask has tasks or results other than the probe of `connect_cluster`.
        while not stop_event.wait(LAUNCH_INTERVAL_SECONDS):
            keys = list(cluster.scheduler.tasks)
            if any(not str(key).startswith(PROBE_KEY_PREFIX) for key in keys):
                with suppress(Exception):  # for example, an executor was lost during the job
                    launch_missing_workers()

    launch_thread = threading.Thread(target=launch_workers_periodically, daemon=True)
    with cluster:
        client = Client(cluster, set_as_default=False)
        try:
            launch_missing_workers()
            launch_thread.start()
            yield client
        finally:
            stop_event.set()
            if launch_thread.is_alive():
                launch_thread.join(LAUNCH_INTERVAL_SECONDS)
            client.close()


def _check_driver_reachable(engine: "SparkEngine") -> None:
    """Raise SetupError unless executors can connect to this process at `spark.driver.host`."""
    host = engine.driver_host

    def can_connect(port: int) -> bool:
        with suppress(OSError), socket.create_connection((host, port), PROBE_TIMEOUT_SECONDS):
            return True
        return False

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with ExitStack() as stack:
        try:
            listener = host and stack.enter_context(socket.create_server((host, 0), family=family))
        except OSError:  # `host` is another machine
            listener = ""
        if not listener or not all(engine.map(can_connect, [listener.getsockname()[1]])):
            raise SetupError(
                "--dask spark must run on Spark's driver, with executors that can connect to it"
                f" (spark.driver.host={host or 'unavailable'}). On serverless or through a remote"
                " Connect server, omit --dask or pass it a scheduler address."
            )


def _create_security() -> Any:
    """Return TLS settings with a new self-signed key, shared by the scheduler and its workers.

    `Security.temporary` is not used, because its certificate is not yet valid on an executor
    whose clock is behind the driver's.
    """
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import rsa
    from distributed import Security

    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=graphsep")
    builder = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - MAX_CLOCK_SKEW)
        .not_valid_after(now + timedelta(days=365))
    )
    pem = serialization.Encoding.PEM
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem).decode()
    private_key = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()
    credentials = {
        f"tls_{role}_{part}": content
        for role in ("client", "scheduler", "worker")
        for part, content in (("cert", certificate), ("key", private_key))
    }
    return Security(require_encryption=True, tls_ca_file=certificate, **credentials)


@dataclass(frozen=True)
class _WorkerLauncher:
    """Configuration of the Dask worker process that each executor runs."""

    scheduler_address: str
    security: Any
    executor_cores: int  # 0 if the executor uses every core of its machine
    slot_count: int  # of the whole cluster
    bytes_per_thread: int  # a worker spills to disk above this

    def launch_worker(self, _: int) -> bool:
        """Start this executor's worker unless it is running, and return whether it joined."""
        import fcntl

        # Spark creates this directory per executor, and removes it with the executor.
        local_directory = os.environ.get("SPARK_LOCAL_DIRS", tempfile.gettempdir()).split(",")[0]
        cluster_id = uuid.uuid5(uuid.NAMESPACE_URL, self.scheduler_address).hex
        with open(f"{local_directory}/graphsep-dask-{cluster_id}", "ab") as lock_file:
            try:
                fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.2)  # so that the job's other tasks are scheduled on other slots
                return True
            # The worker holds the lock until it exits. It stays in the process group of Spark's
            # Python workers, which is killed with the executor.
            process = subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import _run_worker_process as run; run()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=[lock_file.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        assert process.stdin
        assert process.stdout
        with process.stdin as pipe:  # keeps the key out of arguments, environment and files
            pickle.dump((self, local_directory), pipe)
        with process.stdout as pipe:
            join_message = pipe.readline()
        threading.Thread(target=process.wait, daemon=True).start()
        return bool(join_message)


def _run_worker_process() -> None:
    """Run a Dask worker, configured from stdin, until its scheduler closes."""
    import asyncio

    import dask
    from dask.system import CPU_COUNT
    from distributed import Worker
    from distributed.comm import get_address_host
    from distributed.utils import get_ip

    launcher, local_directory = pickle.load(sys.stdin.buffer)
    thread_count = launcher.executor_cores or min(CPU_COUNT, launcher.slot_count)
    # Without a nanny to restart it, a worker paused for memory would never resume.
    dask.config.set({"distributed.worker.memory.pause": False})
    logging.getLogger("distributed").setLevel(logging.WARNING)

    host = get_ip(get_address_host(launcher.scheduler_address))  # the default is every interface

    async def run_worker() -> None:
        async with Worker(
            launcher.scheduler_address,
            host=host,
            security=launcher.security,
            nthreads=thread_count,
            memory_limit=thread_count * launcher.bytes_per_thread,
            local_directory=local_directory,
            death_timeout=JOIN_TIMEOUT_SECONDS,
            **LOOPBACK_HTTP_OPTIONS,
        ) as worker:
            os.write(1, b"joined\n")
            os.dup2(2, 1)  # the launching task stops reading stdout
            await worker.finished()

    asyncio.run(run_worker())
    os._exit(0)  # a running task would otherwise keep the process alive
