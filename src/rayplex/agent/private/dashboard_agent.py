"""Runs Ray's dashboard agent, `python -m … SCRIPT ARGS`, so that it connects to its own node.

Where nodes share a host it would pick the head, and then look for the logs of its node's jobs in the head's folder.
"""

import functools
import runpy
import sys

import ray

if __name__ == "__main__":
    del sys.argv[0]
    folder = next(each.removeprefix("--temp-dir=") for each in sys.argv if each.startswith("--temp-dir="))
    ray.init = functools.partial(ray.init, _temp_dir=folder)
    runpy.run_path(sys.argv[0], run_name="__main__")
