import pytest

from rayplex.core.names import PRIMARY

TREE = """\
# Who gets what.
primary:
  max_priority: 3
virtual_clusters:
  ads: &elastic
    replica_sets: {a: 1}
    max_nodes: 3
    idle_timeout: 5m
  research:
    replica_sets: {b: 2}
    virtual_clusters:
      nightly:
        <<: *elastic
        replica_sets: {b: 1}
"""


def apply(plex, content, *flags, **options):
    (plex.folder / "tree.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return plex.rayplex("vcluster", "apply", "tree.yaml", *flags, **options)


def test_the_tree_comes_to_match_the_file(plex):
    plex.create("old", {"b": 2})
    plex.create("ads", {"a": 2})
    before = plex.tree()
    difference = apply(plex, TREE, "--dry-run").stdout
    assert plex.tree() == before
    assert "remove old\n" in difference
    assert 'update ads\n    replica_sets: {"a": 2} -> {"a": 1}\n' in difference

    assert apply(plex, TREE, "--wait").stdout == difference
    assert plex.cluster_ids() == [PRIMARY, "ads", "research", "research##nightly"]
    nightly = plex.client.get_virtual_cluster("research##nightly")
    assert nightly.replica_sets == {"b": 1}
    assert nightly.policy == {"min_replica_sets": {"b": 1}, "max_nodes": 3, "idle_timeout_s": 300}

    as_saved = TREE.replace("\n", "\r\n\r\n").replace("max_nodes", "Max-Nodes")
    for encoding in ("utf-8-sig", "utf-16"):
        assert apply(plex, as_saved.encode(encoding)).stdout == "The virtual clusters already match the file.\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_nodes", "max_node", "line 7: 'max_node' is not a key of ads. Did you mean max_nodes?"),
        ("5m", "soon", "line 8: idle_timeout: 'soon' is not a length of time"),
        ("{a: 1}", "{a: 1.5}", "line 6: a: '1.5' is not a whole number"),
        ("{a: 1}", "{a: -1}", "line 6: Invalid request, the count of a is -1"),
        ("{a: 1}", "{a: 1", "line 7: "),
        ("{a: 1}", "{c: 1}", "line 6: No enough nodes to add to the virtual cluster. There is no node type c"),
        ("{b: 1}", "{b: 3}", "line 14: No enough nodes to add to the virtual cluster. research can guarantee 2"),
        ("research", "ads", "line 9: 'ads' is given twice, first on line 5"),
        ("nightly", "a/b", "line 12: Invalid request, the virtual cluster id 'a/b'"),
        ("max_priority: 3", "max_nodes: 3", "line 3: Invalid request, the primary has every worker"),
        (TREE, "", "line 1: there are no virtual_clusters"),
        (TREE, "virtual_clusters:\n#  ads: {}", "line 1: there are no virtual_clusters"),
        (TREE, "virtual_clusters: &loop {x: {virtual_clusters: *loop}}", "line 1: the file expands past the limits"),
    ],
)
def test_a_mistake_is_reported_with_its_line_and_changes_nothing(plex, old, new, message):
    plex.create("old", {"b": 2})
    before = plex.tree()
    refused = apply(plex, TREE.replace(old, new), check=False)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert refused.stderr.startswith(f"Error: tree.yaml, {message}")
    assert plex.tree() == before


def test_nothing_changes_if_a_cluster_that_would_go_is_in_use(plex):
    plex.create("old", {"b": 2})
    plex.client.submit_job("true", virtual_cluster_id="old", hold=True)
    before = plex.tree()
    assert "old can not be removed as it is still in use" in apply(plex, TREE, check=False).stderr
    assert plex.tree() == before
