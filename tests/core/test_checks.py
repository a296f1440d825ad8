import pytest

from rayplex.core import checks

NODES = [({"CPU": 4, "GPU": 1, "memory": 2**33}, {})] * 2


def findings(source, version="2.61.0", encoding="utf-8"):
    return [(each.line, each.rule) for each in checks.scan("f.py", source.encode(encoding)).findings(version, NODES)]


@pytest.mark.parametrize(
    ("line", "fits"),
    [
        ("ray.remote(num_gpus=1, num_cpus=4)(f)", True),
        ("ray.remote(num_gpus=2)(f)", False),
        ("f.options(num_cpus=MANY).remote()", False),
        ("f.options(num_cpus=unknown).remote(num_gpus=9)", True),
        ("f.options(memory=16 * 1024**3)", False),
        ("f.options(resources={'disk': 1})", False),
        ("serve.deployment(ray_actor_options={'num_gpus': 4})", False),
        ("ray.util.placement_group([{'CPU': 1}] * 8)", True),
        ("ray.util.placement_group([{'CPU': 1}] * 3, strategy='STRICT_SPREAD')", False),
        ("ScalingConfig(num_workers=2, use_gpu=True)", True),
        ("ScalingConfig(num_workers=3, use_gpu=True)", False),
    ],
)
def test_requests_that_can_never_be_met(line, fits):
    assert findings(f"import ray\nMANY = 64\n{line}") == ([] if fits else [(3, "never-fits")])


@pytest.mark.parametrize(
    "source",
    [
        "import polars\npolars.DataFrame().filter(concurrency=1)",
        "import ray\nframe.to_torch()\nactor.scheduling_strategy = 1",
        "import ray\nds.map_batches(f, num_gpus=1, batch_size=size)\nds.map_batches(f, num_gpus=1, **options)",
        "import ray\n# ds.filter(f, concurrency=2)\nclass Predictor: ...",
        "import ray\nray.serve.start(http_options={'num_cpus': 0})",
        "from ray import tune\ndef train(config):\n    tune.report({})",
    ],
)
def test_lookalikes_are_left_alone(source):
    assert findings(source) == []


def test_a_hazard_counts_only_from_its_version_on_and_however_the_file_was_saved():
    source = "from ray.data import DataContext as C\r\n\r\nc = C.get_current()\r\nc.scheduling_strategy = 'SPREAD'"
    assert findings(source, encoding="utf-8-sig") == [(4, "data-scheduling-strategy")]
    assert findings(source, "2.56.0") == []


@pytest.mark.parametrize(
    "source", ["import ray\ndef", "import ray\nx = " + "(" * 5000, "import ray\na = a * 2\nf.options(num_cpus=a)"]
)
def test_a_file_that_cannot_be_read_says_so(source):
    assert [rule for _, rule in findings(source)] == ["unreadable"]
