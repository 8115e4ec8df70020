"""Skip markers for dependencies that some platforms lack."""

from importlib.util import find_spec

import pytest

needs_gudhi = pytest.mark.skipif(find_spec("gudhi") is None, reason="needs gudhi")
