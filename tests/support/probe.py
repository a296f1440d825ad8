"""What test programs use inside a job. This file is pasted above each program, so it must stand alone."""

import json
import os
import time
from pathlib import Path

import ray


def here():
    return ray.get_runtime_context().get_node_id()


@ray.remote
def where(seconds=0):
    time.sleep(seconds)
    return here()


@ray.remote
class Resident:
    def where(self):
        return here()


def of_type(node_type):
    return {"ray.io/node-group": node_type}


def until(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} did not come true")
        time.sleep(0.02)
    return value


def tell(name, value=True):
    """Give the test a value."""
    mailbox = Path(os.environ["TEST_MAILBOX"])
    draft = mailbox / f".{name}.{os.getpid()}"
    draft.write_text(json.dumps(value))
    draft.rename(mailbox / name)


def heard(name):
    return Path(os.environ["TEST_MAILBOX"], name).exists()


def hear(name):
    """Wait for the test's word."""
    until(lambda: heard(name), timeout=200)
    return json.loads(Path(os.environ["TEST_MAILBOX"], name).read_text())
