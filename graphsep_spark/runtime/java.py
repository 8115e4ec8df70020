"""Compatibility of the installed Java with the installed Spark."""

import os
import re
import shutil
import subprocess

from graphsep_spark.errors import SetupError


def find_java_version() -> int | None:
    """Return the major version of the Java that Spark's scripts would start, or None if absent."""
    java_home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=os.path.join(java_home, "bin") if java_home else None)
    if java is None:
        return None
    output = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    match = re.search(r'version "(?:1\.)?(\d+)', output)
    return int(match[1]) if match else None


def check_java_version(java_version: int | None, spark_version: str) -> None:
    """Raise SetupError unless Spark `spark_version` runs on Java `java_version` (None: absent)."""
    release = tuple(int(number) for number in spark_version.split(".")[:2])
    if release < (4, 0):  # its Arrow fails on Java 21
        supported, recommended = range(8, 21), 17
    elif release < (4, 2):  # its Hadoop fails on Java 23
        supported, recommended = range(17, 23), 17
    else:
        supported, recommended = range(17, 1000), 25
    if java_version not in supported:
        problem = f"does not run on Java {java_version}" if java_version else "found no Java"
        raise SetupError(
            f"Spark {spark_version} {problem}: install Java {recommended} and set JAVA_HOME to it,"
            " or use --engine local."
        )
