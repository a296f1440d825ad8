"""Programs that some tests need beyond Python: a browser, PostgreSQL, Kubernetes."""

import os
import shutil

import pytest


def require(name, *folders):
    """The program's path. Without it the test is skipped, or fails if RAYPLEX_TEST_EVERYTHING is set."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    if path is None:
        (pytest.fail if os.environ.get("RAYPLEX_TEST_EVERYTHING") else pytest.skip)(f"{name} is not installed")
    return path
