"""Users' text on its way through the operator's YAML parser and its line for bash."""

import json
import re
import subprocess

import pytest
import yaml

from rayplex.backends.kuberay import rayjob_spec
from rayplex.backends.kuberay.payload import Payload
from rayplex.backends.kuberay.templates import Blueprint
from rayplex.core.clusters import ClusterSpec, WorkerGroup
from rayplex.core.errors import InvalidError
from rayplex.core.workspaces import Workspace

TEXT = 'a $HOME `id` $(id) $(POD_IP) $$ \\ "b" <é> \x7f \x85 \x9f \u2028 \xa0\ufeff \U000e0067 😀\n'


def spec_of(entrypoint="true", variables=None, resources=None, **config):
    cluster = ClusterSpec([WorkerGroup("a", 1, 1, resources or {})], "2.61.0")
    blueprint = Blueprint(Workspace("w"), cluster, {}, "secret")
    return rayjob_spec.build(blueprint, "job", entrypoint, config, {"env_vars": variables or {}})


def as_submitted(value):
    """Go quotes as JSON does, but for the characters that the first assertion is about."""
    quoted = json.dumps(json.dumps(value, ensure_ascii=False), ensure_ascii=False)
    assert not [each for each in quoted if each == "\x7f" or ord(each) > 0xFFFF]
    assert not re.search(r"\$\$|\$\(\w+\)", quoted), "Kubernetes would expand these"
    return json.loads(subprocess.check_output(["bash", "-c", f"printf %s {quoted}"]))


def test_text_comes_out_of_the_submitters_command_as_it_went_in():
    spec = spec_of(variables={"TEXT": TEXT}, metadata={TEXT: TEXT}, entrypointResources={TEXT: 0})

    assert as_submitted(yaml.safe_load(spec["runtimeEnvYAML"])) == {"env_vars": {"TEXT": TEXT}}
    assert as_submitted(spec["metadata"]) == {TEXT: TEXT}
    assert as_submitted(json.loads(spec["entrypointResources"])) == {TEXT: 0}


def test_text_comes_out_of_yaml_as_it_went_in():
    spec = spec_of(variables={"TEXT": TEXT}, submissionMode="HTTPMode")
    assert yaml.safe_load(spec["runtimeEnvYAML"]) == {"env_vars": {"TEXT": TEXT}}


def test_the_command_stays_within_what_linux_takes():
    assert spec_of("echo " + "a" * 90_000)["entrypoint"] == "sh /etc/rayplex/entrypoint"
    spec_of(variables={"A": "a" * 100_000})
    spec_of(variables={"A": '"' * 40_000}, submissionMode="HTTPMode")
    with pytest.raises(InvalidError, match="Use submissionMode: HTTPMode"):
        spec_of(variables={"A": '"' * 40_000})


def test_secrets_that_would_not_fit_a_kubernetes_secret_are_refused():
    with pytest.raises(InvalidError, match="secrets have 1048576 bytes"):
        Payload("task", "user", {}, {f"S{number}": "x" * 2**16 for number in range(16)}).check()


def test_rays_autoscaler_reads_a_resources_name_as_it_was_given():
    (group,) = spec_of(resources={"größe": 2})["rayClusterSpec"]["workerGroupSpecs"]
    assert json.loads(group["rayStartParams"]["resources"][1:-1].replace("\\", "")) == {"größe": 2}
