"""Create a virtual environment from the locked versions, and run a task in it.

python3 dev.py demo [FLAG...]        run the main job on the built-in example
python3 dev.py test [ARG...]         run the tests
python3 dev.py lint                  run ruff and mypy, and check the import layers
python3 dev.py benchmark [ARG...]    run the benchmarks
python3 dev.py floors [ARG...]       run the tests on the oldest supported versions
python3 dev.py lock                  lock the latest versions

Any Python from 3.8 on can start this script. The environment uses the one in `.python-version`.
"""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
LOCK_DIRECTORY = ROOT / ".ci"
BIN = "Scripts" if os.name == "nt" else "bin"
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()
FLOOR_PYTHON_VERSION, FLOOR_JAVA_VERSION = "3.12", "17"  # as in Databricks 16.4 LTS
SYSTEM_TRUST_STORE = Path("/etc/ssl/certs/java/cacerts")


def run_command(*command: object) -> None:
    """Run `command` in the project's root, and exit with its status if it fails."""
    variables = {"UV_SYSTEM_CERTS": "1", **os.environ}  # uv uses the system's certificate store
    if status := subprocess.run(list(map(str, command)), cwd=ROOT, env=variables).returncode:
        sys.exit(status)


def install_uv() -> str:
    """Return the path of uv, which is installed under the Python that started this script."""
    directory = ROOT / ".venv-uv"
    if not shutil.which("uv", path=directory / BIN):
        venv.create(directory, clear=True, with_pip=True, symlinks=os.name != "nt")
        run_command(directory / BIN / "python", "-m", "pip", "install", "--quiet", "uv")
    return str(directory / BIN / "uv")


def create_environment(name: str, lock_name: str, python: object) -> Path:
    """Return the environment's bin directory. It is rebuilt unless it is complete and current."""
    directory, lock_file = ROOT / name, LOCK_DIRECTORY / lock_name
    stamp_file = directory / "installed.txt"
    stamp = f"{ROOT}\n{python}\n{lock_file.read_text()}{(ROOT / 'pyproject.toml').read_text()}"
    is_current = stamp_file.exists() and stamp_file.read_text() == stamp
    if not (is_current and shutil.which("python", path=directory / BIN)):
        print(f"Installing into {name} ...", flush=True)
        uv = install_uv()
        shutil.rmtree(directory, ignore_errors=True)
        run_command(uv, "venv", "--quiet", "--seed", "--python", python, directory)
        install = [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", directory]
        run_command(*install, "-r", lock_file, "-e", ROOT)
        stamp_file.write_text(stamp)
    return directory / BIN


def run_floor_tests(*arguments: str) -> None:
    """Run pytest on the oldest supported Python, Java and libraries."""
    runtimes = ROOT / ".venv-floor-runtimes"
    if not (runtimes / "bin/java").exists():
        if not shutil.which("micromamba"):
            sys.exit("The floors need micromamba, which installs their Python and Java.")
        packages = [f"python={FLOOR_PYTHON_VERSION}", f"openjdk={FLOOR_JAVA_VERSION}"]
        run_command("micromamba", "create", "-qy", "-p", runtimes, "-c", "conda-forge", *packages)
    if SYSTEM_TRUST_STORE.exists():  # Spark downloads jars, and conda's Java has its own store
        (trust_store := runtimes / "lib/jvm/lib/security/cacerts").unlink(missing_ok=True)
        trust_store.symlink_to(SYSTEM_TRUST_STORE)
    os.environ["JAVA_HOME"] = str(runtimes / "lib/jvm")
    os.environ["UV_BUILD_CONSTRAINT"] = str(LOCK_DIRECTORY / "floors-build.txt")
    os.environ["CFLAGS"] = "-O0 -g0 -std=gnu17 -fpermissive"  # builds pandas in the least time
    bin_directory = create_environment(".venv-floors", "floors.txt", runtimes / "bin/python")
    run_command(bin_directory / "pytest", *arguments)


def write_locks() -> None:
    """Resolve the latest versions, with and without the floors as constraints."""
    resolve = [install_uv(), "pip", "compile", "pyproject.toml", "--extra=spark", "--group=dev"]
    resolve += ["--universal", f"--python-version={FLOOR_PYTHON_VERSION}", "--upgrade"]
    resolve += ["--no-header", "--no-annotate", "--quiet"]
    run_command(*resolve, "--extra=s3", "--extra=azure", "-o", LOCK_DIRECTORY / "locked.txt")
    constraints = LOCK_DIRECTORY / "databricks-16.4.txt"
    run_command(*resolve, "--constraints", constraints, "-o", LOCK_DIRECTORY / "floors.txt")


def main(task: str = "", *arguments: str) -> None:
    tasks = {
        "demo": [["graphsep", "demo", *arguments]],
        "test": [["pytest", *arguments]],
        "benchmark": [["python", "-m", "benchmarks", *arguments]],
        "lint": [
            ["ruff", "check"],
            ["ruff", "format", "--check"],
            ["mypy"],
            ["lint-imports", "--no-cache"],
        ],
    }
    if task == "floors":
        run_floor_tests(*arguments)
    elif task == "lock":
        write_locks()
    elif task in tasks:
        bin_directory = create_environment(".venv", "locked.txt", PYTHON_VERSION)
        for program, *program_arguments in tasks[task]:
            run_command(bin_directory / program, *program_arguments)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])
