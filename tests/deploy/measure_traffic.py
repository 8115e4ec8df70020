"""Print the network traffic and S3 requests of each stage of `run` on separate hosts.

Usage, as root: python -m tests.deploy.measure_traffic NODE_COUNT [FLAG...]
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.multi_host import WORKERS, start_multi_host_cluster
from tests.networks import generate_communities


def measure_stages(cluster, *command):
    """Return the counters of each stage, which are read when the driver logs the stage's end."""
    counters_by_stage = defaultdict(Counter)

    def read_counters():
        sent_bytes = cluster.network.read_sent_bytes()
        sent_bytes["workers"] = sum(sent_bytes.pop(host) for host in WORKERS)
        return Counter(sent_bytes, requests=len(cluster.s3.requests))

    previous = read_counters()
    with cluster.submit_job(*command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as driver:
        for line in driver.stdout:
            sys.stderr.buffer.write(line)
            if stage_end := re.search(r"([A-Za-z][\w -]*): \d+\.\d s$", line.decode()):
                current = read_counters()
                counters_by_stage[stage_end[1]] += current - previous
                previous = current
    counters_by_stage["publish"] = read_counters() - previous
    assert driver.returncode == 0
    return counters_by_stage | {"total": sum(counters_by_stage.values(), Counter())}


def print_traffic(node_count, *flags):
    network, groups = generate_communities(int(node_count) // 4, 4)
    with (
        tempfile.TemporaryDirectory() as directory,
        start_multi_host_cluster(Path(directory)) as cluster,
    ):
        command = ["run", cluster.upload_rows("edges", network.edges), *flags]
        command += ["--labels", cluster.upload_rows("labels", groups.items())]
        counters_by_stage = measure_stages(cluster, *command, "--out", cluster.s3.make_unique_url())
    print(f"{len(network):,} nodes, {network.number_of_edges():,} edges\n")
    print("| stage | MB from workers | MB from S3 | MB from the driver | S3 requests |")
    print("|---|---|---|---|---|")
    for stage, counters in counters_by_stage.items():
        megabytes = (f"{counters[host] / 1e6:.1f}" for host in ("workers", "s3", "driver"))
        print(f"| {stage} | {' | '.join(megabytes)} | {counters['requests']} |")


if __name__ == "__main__":
    print_traffic(*sys.argv[1:])
