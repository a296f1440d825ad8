"""Puts up the fence in a process that has just imported Ray."""

import ray._raylet

from . import driver, elasticity, last_words, neighbours, serve, view
from .submission import FencedCoreWorker


def install() -> None:
    ray._raylet.CoreWorker = FencedCoreWorker
    driver.install()
    view.install()
    elasticity.install()
    neighbours.install()
    last_words.install()
    serve.install()
