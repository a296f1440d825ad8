"""The client's records are written apart from the API's models, which take pydantic. Here they are held together."""

import dataclasses
import json
import re

import pytest
from pydantic import TypeAdapter

import rayplex.client
from rayplex.client.records import Record, _prepared

SCHEMA_NAMES = {
    "Binding": "BindingBody",
    "CheckFinding": "rayplex__core__checks__Finding",
    "CheckReport": "Report",
    "Cluster": "ClusterOverview",
    "Finding": "rayplex__core__audit__Finding",
    "Node": "NodeState",
}
"""Where the name is not the record's own, with or without `Model`."""
UNWRAPPED = {"Published", "Survey"}
"""The client returns their parts."""

RECORDS = {
    name: _prepared(each)
    for name in rayplex.client.__all__
    if issubclass(each := getattr(rayplex.client, name), Record) or dataclasses.is_dataclass(each)
}


@pytest.fixture(scope="module")
def description(rayless):
    return rayless.http("GET", "/api/v1/openapi.json").json()


def schema_name(record, schemas):
    return SCHEMA_NAMES.get(record) or (f"{record}Model" if f"{record}Model" in schemas else record)


def facts(schema, definitions, at=""):
    """Each type and choice with its place, without titles, defaults and the like."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    found = {(at, "type", schema.get("type")), *((at, "choice", each) for each in schema.get("enum", ()))}
    inner = [(at, each) for each in schema.get("anyOf", ())]
    inner += [(f"{at}.{name}", each) for name, each in schema.get("properties", {}).items()]
    inner += [(f"{at}[]", schema.get(key)) for key in ("items", "additionalProperties")]
    return found.union(*(facts(each, definitions, place) for place, each in inner if isinstance(each, dict)))


@pytest.mark.parametrize("name", RECORDS)
def test_a_record_has_the_fields_and_types_that_the_server_describes(description, name):
    own, schemas = TypeAdapter(RECORDS[name]).json_schema(), description["components"]["schemas"]
    ours, theirs = facts(own, own.get("$defs")), facts(schemas[schema_name(name, schemas)], schemas)
    # Either side may call a string what the other lists the choices of.
    listed = set.intersection(*({at for at, kind, _ in each if kind == "choice"} for each in (ours, theirs)))
    assert {(at, kind, value) for at, kind, value in ours ^ theirs if kind == "type" or at in listed} == set()


def test_every_answer_has_a_record(description):
    answers = [
        answer
        for path in description["paths"].values()
        for operation in path.values()
        for status, answer in operation["responses"].items()
        if status.startswith("2")
    ]
    recorded = {schema_name(name, description["components"]["schemas"]) for name in RECORDS}
    assert set(re.findall(r"#/components/schemas/([\w-]+)", json.dumps(answers))) - recorded == UNWRAPPED
