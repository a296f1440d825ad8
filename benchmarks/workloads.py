"""The job behind `drivers.py`. Each workload returns its cost, in seconds unless it says otherwise."""

import functools
import socket
import sys
import time

import ray


@ray.remote
def nothing() -> None:
    pass


@ray.remote
class Actor:
    def nothing(self) -> None:
        pass


@functools.cache
def actors() -> list:
    return [Actor.remote() for _ in range(2)]


def tasks() -> float:
    began = time.perf_counter()
    ray.get([nothing.remote() for _ in range(2000)])
    return time.perf_counter() - began


def actor_calls() -> float:
    began = time.perf_counter()
    ray.get([actor.nothing.remote() for _ in range(1500) for actor in actors()])
    return time.perf_counter() - began


if __name__ == "__main__":
    ray.init()
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection, connection.makefile("rw") as channel:
        while workload := channel.readline().strip():
            print(globals()[workload](), file=channel, flush=True)
