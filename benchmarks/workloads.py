"""The job behind `drivers.py`. Each workload returns its cost, in seconds unless it says otherwise."""

import atexit
import functools
import http.client
import socket
import sys
import tempfile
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


def timed(workload):
    @functools.wraps(workload)
    def run() -> float:
        began = time.perf_counter()
        workload()
        return time.perf_counter() - began

    return run


@timed
def tasks() -> None:
    ray.get([nothing.remote() for _ in range(2000)])


@timed
def actor_calls() -> None:
    ray.get([actor.nothing.remote() for _ in range(1500) for actor in actors()])


@timed
def data_pipeline() -> None:
    squares = ray.data.range(2_000_000, override_num_blocks=16).map_batches(
        lambda batch: {"id": batch["id"] ** 2 % 1009}
    )
    squares.random_shuffle().sum("id")


@timed
def tune_sweep() -> None:
    from ray import tune

    def objective(config: dict) -> None:
        for step in range(10):
            tune.report({"score": step * config["rate"]})

    with tempfile.TemporaryDirectory() as storage:
        space = {"rate": tune.grid_search([1, 2, 3, 4])}
        assert (
            not tune.Tuner(objective, param_space=space, run_config=tune.RunConfig(storage_path=storage, verbose=0))
            .fit()
            .errors
        )


@functools.cache
def serve_connection() -> http.client.HTTPConnection:
    from ray import serve

    # Stock Serve's default, a proxy on every node, would have them share one port on this machine.
    serve.start(proxy_location="HeadOnly")
    serve.run(serve.deployment(num_replicas=2, name="echo")(lambda: "ok").bind())
    options = serve.context._get_global_client().http_config
    atexit.register(serve.shutdown)
    return http.client.HTTPConnection(options.host, options.port)


def serve_requests() -> float:
    connection = serve_connection()
    connection.close()
    began = time.perf_counter()
    for _ in range(150):
        connection.request("GET", "/")
        assert connection.getresponse().read() == b"ok"
    return time.perf_counter() - began


@ray.remote
def sleep(seconds: float) -> None:
    time.sleep(seconds)


flooding: list = []


def flood() -> float:
    flooding.extend(sleep.remote(1) for _ in range(10_000))
    return float(len(ray.wait(flooding, num_returns=2)[0]))


if __name__ == "__main__":
    ray.init()
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection, connection.makefile("rw") as channel:
        while workload := channel.readline().strip():
            print(globals()[workload](), file=channel, flush=True)
