"""Programs that some tests need beyond Python: a browser, PostgreSQL, Kubernetes."""

import os
import shutil

import pytest


def missing(reason):
    """The test is skipped, or fails if RAYPLEX_TEST_EVERYTHING is set."""
    (pytest.fail if os.environ.get("RAYPLEX_TEST_EVERYTHING") else pytest.skip)(reason)


def require(name, *folders):
    """The program's path."""
    path = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    return path or missing(f"{name} is not installed")
