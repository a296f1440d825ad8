"""Several hosts on this machine: network namespaces on one bridge, with no route to anything else."""

import subprocess
from pathlib import Path

from tests.support.deployment import eventually
from tests.support.programs import missing

_PRIVATE = ["unshare", "--user", "--map-root-user", "--net"]


def require_namespaces():
    probe = subprocess.run(["sh", "-c", f"{' '.join(_PRIVATE)} ip link add bridge0 type bridge"], capture_output=True)
    if probe.returncode:
        missing(f"no network namespaces here: {probe.stderr.decode()}")


class Host:
    def __init__(self, address, holder):
        self.address = address
        self.pid = holder.pid
        self.enter = ["nsenter", "--target", str(holder.pid), "--user", "--net", "--preserve-credentials"]

    def configure(self, *commands):
        subprocess.run([*self.enter, "sh", "-ec", "; ".join(commands)], check=True)


class Network:
    def __init__(self, folder):
        self._folder = folder
        self._processes = []
        self._switch = self._namespace(_PRIVATE, None)
        self._switch.configure("ip link add bridge0 type bridge", "ip link set bridge0 up")

    def add_host(self):
        number = len(self._processes) + 1
        host = self._namespace([*self._switch.enter, "unshare", "--net"], f"10.77.0.{number}")
        self._switch.configure(
            f"ip link add port{number} type veth peer name eth0 netns {host.pid}",
            f"ip link set port{number} master bridge0 up",
        )
        host.configure(f"ip addr add {host.address}/24 dev eth0", "ip link set eth0 up", "ip link set lo up")
        return host

    def start(self, host, command, environment, ready):
        """Run a command in the background until it prints `ready`, and return its process."""
        log = self._folder / f"{len(self._processes)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [*host.enter, *map(str, command)], env=environment, stdout=output, stderr=output, cwd=self._folder
            )
        self._processes.append(process)
        eventually(lambda: ready in log.read_text() or process.poll() is not None, timeout=120)
        assert process.poll() is None, log.read_text()
        return process

    def close(self):
        for process in reversed(self._processes):
            process.terminate()
            process.wait()

    def _namespace(self, command, address):
        holder = subprocess.Popen([*command, "sleep", "3600"])
        self._processes.append(holder)
        eventually(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n")
        return Host(address, holder)
