import subprocess
import sys
from pathlib import Path

import psutil

from rayplex.agent import keeper
from tests.support.deployment import eventually, is_alive


def test_a_node_ends_whole_even_if_its_log_cannot_be_written():
    script = 'sleep 600 & echo $!; sleep 600 & echo $!; exec "$0" "$1" $!'
    command = ["sh", "-c", script, sys.executable, keeper.__file__]
    with Path("/dev/full").open("w") as full, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=full) as node:
        worker, raylet = (psutil.Process(int(node.stdout.readline())) for _ in range(2))
        try:
            eventually(lambda: psutil.Process(node.pid).cmdline()[:1] == [sys.executable])
            raylet.kill()
            assert (node.wait(60), is_alive(worker)) == (1, False)
        finally:
            for each in filter(is_alive, (worker, raylet)):
                each.kill()
