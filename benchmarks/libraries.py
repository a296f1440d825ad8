"""Ray's libraries inside a virtual cluster, beside stock Ray on the same nodes."""

from benchmarks.drivers import compare_workloads


def run() -> None:
    rows = [
        ("Data: map, shuffle and sum 2 million rows", "data_pipeline", 2, 15),
        ("Tune: 4 trials", "tune_sweep", 1, 7),
        ("Serve: 150 HTTP requests", "serve_requests", 3, 40),
    ]
    compare_workloads({"a": 2}, rows)
