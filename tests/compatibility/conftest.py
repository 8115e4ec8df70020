import json
import tarfile

import pytest

from tests.compatibility.snapshot import DATA_DIRECTORY


@pytest.fixture(scope="session")
def snapshot():
    """The interface and the result schemas of release 0.3.0."""
    return json.loads((DATA_DIRECTORY / "release-0.3.0.json").read_text())


@pytest.fixture(scope="module")
def released_directory(tmp_path_factory):
    """The inputs and run folders that release 0.3.0 wrote."""
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(DATA_DIRECTORY / "release-0.3.0.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory
