"""Which of the manual's blocks are run, and as what script. A block is run unless it is listed here."""

import re

_OPERATOR = "It needs KubeRay's operator. tests/kubernetes/test_with_the_operator.py does the same."

NOT_RUN = {
    "README.md": {
        "make demo": "It installs packages and runs these tests. test_installation.py runs the demo.",
        "pip install": "It downloads Ray. test_installation.py installs the wheel.",
    },
    "benchmarks.md": {"make bench": "It installs Rayplex's peers, and needs the machine to itself."},
    "console.md": {"make test": "It runs other tests."},
    "deployment.md": {"docker build": "It needs Docker, a registry and Kubernetes with nodes."},
    "kubernetes.md": {
        "--backend kuberay": _OPERATOR,
        "rayplex service deploy": _OPERATOR,
        "serviceAccountName:": "No command of the page reads it.",
        "make test": "It runs other tests.",
    },
    "own-machines.md": {
        "rayplex node start": "It needs several machines. test_attach.py does the same on several hosts."
    },
    "ray-programs.md": {"serve deploy": "It is slow, and test_serve.py runs these commands with an application."},
}
"""For each page: some text that only that block has, and why it is not run."""

GIVEN = {"ray-programs.md": "rayplex job submit --submission-id ID -- true"}
"""What a page takes for granted that its reader has."""


def blocks_to_run(page):
    return [block for block in page.blocks if not any(text in block.code for text in NOT_RUN.get(page.name, ()))]


def script_of(page):
    return "\n".join([GIVEN.get(page.name, ""), *map(_as_shell, blocks_to_run(page))])


def _as_shell(block):
    if block.language == "sh":
        return block.code
    if block.language == "python":
        return f"python - <<'END_OF_BLOCK'\n{block.code}END_OF_BLOCK"
    file = re.match(r"# (\S+\.\w+)\n", block.code)
    assert file, f"Name this block's file in a comment on its first line, or add it to NOT_RUN:\n{block.code}"
    return f"cat > {file[1]} <<'END_OF_BLOCK'\n{block.code}END_OF_BLOCK"
