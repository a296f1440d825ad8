PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
KUBERNETES := .peers/kubernetes
KUBERAY := github.com/ray-project/kuberay/ray-operator@v1.7.0

.PHONY: demo test test-oldest test-torch kubernetes-tools lint bench chaos install lock

demo: install
	$(BIN)/python examples/demo.py

test: install
ifdef ARGS
	$(BIN)/python -m pytest $(ARGS)
else
	$(BIN)/python -m pytest -m 'not ray' --numprocesses 2 --dist loadfile
	$(BIN)/python -m pytest -m ray
endif

# The same libraries, with the oldest Ray that we support.
test-oldest: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .peers/oldest
	sed 's/^ray==.*/ray==2.55.1/' requirements.lock | \
		$(BIN)/uv pip install --quiet --python .peers/oldest/bin/python --compile-bytecode -r - -e .
	.peers/oldest/bin/python -m pytest $(or $(ARGS),tests/contracts tests/fence/test_containment.py tests/programs/test_names.py)

test-torch: install
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .peers/torch
	$(BIN)/uv pip install --quiet --python .peers/torch/bin/python --compile-bytecode -r requirements.lock --group torch -e .
	.peers/torch/bin/python -m pytest -k torch tests/programs

# An API server, KubeRay's CRDs and Helm, for the tests. It needs micromamba and Go.
kubernetes-tools: $(KUBERNETES)/crds

$(KUBERNETES)/crds:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(KUBERNETES) --override-channels --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm etcd
	go mod download $(KUBERAY)
	cp --recursive --no-preserve=mode "$$(go env GOMODCACHE)/$(KUBERAY)/config/crd/bases" $@

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

# Over 200 faults, and every crash point, in about half an hour. It needs PostgreSQL.
chaos: install
ifdef ARGS
	$(BIN)/python -m tests.faults $(ARGS)
else
	$(BIN)/python -m tests.faults --seed 1 --faults 136 --points all
	$(BIN)/python -m tests.faults --seed 2 --faults 72 --postgresql
endif

# Ray starts four times slower without bytecode, and some machines never cache it, so it is compiled here.
install: $(INSTALLED)
	@$(BIN)/python -m compileall -q src

$(INSTALLED): pyproject.toml requirements.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet -c requirements.lock uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .
	touch $@

lock: install
	$(BIN)/uv pip compile --quiet --universal --python-version 3.10 --no-annotate --custom-compile-command 'make lock' \
		--extra server --group dev pyproject.toml -o requirements.lock
