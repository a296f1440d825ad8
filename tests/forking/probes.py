"""A job's driver that describes itself and a worker. `test_sameness.py` runs it forked and fresh."""

import atexit
import json
import os
import random
import resource
import signal
import sys

import ray


def describe():
    import ctypes
    import multiprocessing
    import threading
    from importlib.util import find_spec
    from pathlib import Path

    numpy_origin = find_spec("numpy").origin
    import numpy
    import pyarrow

    def read(name):
        return Path("/proc/self", name).read_text()

    (blas,) = {line.split()[-1] for line in read("maps").splitlines() if "openblas" in line}
    blas = ctypes.CDLL(blas)
    count_threads = getattr(blas, "scipy_openblas_get_num_threads64_", None) or blas.openblas_get_num_threads64_
    main, umask = sys.modules["__main__"], os.umask(0)
    os.umask(umask)
    same = {
        "environment": dict(os.environ),
        "folder": os.getcwd(),  # noqa: PTH109
        "path": sys.path,
        "argv": [each.partition("=")[0] for each in sys.argv],
        "flags": [list(sys.flags), sys.executable, sys.prefix, sys.getrecursionlimit()],
        "main": [
            getattr(main, "__file__", None),
            main.__name__,
            main.__spec__,
            main.__package__,
            sys.modules["__mp_main__"] is main,
        ],
        "spawns in": multiprocessing.process.ORIGINAL_DIR,
        "found at": numpy_origin,
        "streams": [
            [type(each.buffer).__name__, each.encoding, each.errors, each.line_buffering, each.write_through, each.name]
            for each in (sys.__stdin__, sys.__stdout__, sys.__stderr__)
        ],
        **{f"signal {n}": str(signal.getsignal(n)).partition(" at ")[0] for n in range(1, 32)},
        "blocked": sorted(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
        "leads": [os.getpgrp() in (os.getpid(), os.getppid()), os.getsid(0) == os.getpgrp()],
        "inherited": [umask, os.nice(0), read("oom_score_adj"), resource.getrlimit(resource.RLIMIT_NOFILE)],
        "threads": [count_threads(), pyarrow.cpu_count(), sorted(each.name for each in threading.enumerate())],
        "left by another job": getattr(json, "left_behind", None),
    }
    json.left_behind = True
    unique = [
        random.random(),
        numpy.random.random(),
        ray.NodeID.from_random().hex(),
        multiprocessing.current_process().authkey.hex(),
    ]
    return {"forked": "_fork_server" in sys.modules, "same": same, "unique": unique}


if __name__ == "__main__":
    files_at_start = sorted(os.listdir("/proc/self/fd"))  # noqa: PTH208
    atexit.register(print, "atexit ran")
    ray.init()
    workers = [ray.get(ray.remote(max_calls=1, num_cpus=cpus)(describe).remote()) for cpus in (1, 2)]
    driver = describe()
    driver["same"]["files"] = files_at_start
    print("PROBED", json.dumps([driver, *workers]))
    print("to standard error", file=sys.stderr)
    ray.get(ray.remote(lambda: print("printed just before the end")).remote())
