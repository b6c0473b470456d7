PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= $(or $(shell command -v python$(PYTHON_VERSION)),python3)
CLUSTER ?= kubereduce
ROUNDS ?= 20

BIN := .venv/bin
RUNTIME := .venv/runtime.installed
DEV := .venv/dev.installed
CHART := charts/kubereduce
KUBECTL := $(BIN)/kubectl --context kind-$(CLUSTER)
MINIO_IMAGE = $(shell sed -n 's/^  image: \(.*minio.*\)/\1/p' $(CHART)/values.yaml)
# Where Python may not cache bytecode, every process would compile the sources again.
BYTECODE := $(BIN)/python -m compileall -q runtime operator
# A tag for each build, so that a running job keeps the image it started with.
TAG = $(shell docker image inspect --format '{{slice .Id 7 19}}' kubereduce:dev)

.PHONY: demo test lint cluster deploy cluster-down image chaos bench dist requirements

demo: $(RUNTIME)
	@$(BYTECODE)
	$(BIN)/kubereduce run examples/wordcount/job.yaml --output -

test: $(DEV)
	@$(BYTECODE)
	$(BIN)/pytest $(ARGS)

lint: $(DEV) | $(BIN)/helm $(BIN)/actionlint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/helm lint --strict $(CHART)
	$(BIN)/actionlint

cluster: deploy
	$(KUBECTL) delete --ignore-not-found -f examples/wordcount/job.yaml
	$(KUBECTL) apply -f examples/wordcount/job.yaml
	$(BIN)/kubereduce status --context kind-$(CLUSTER) --watch wordcount
	$(BIN)/kubereduce cat --context kind-$(CLUSTER) wordcount
	@echo 'For kubereduce, kubectl and helm on your PATH: source $(BIN)/activate'

deploy: image $(DEV) | $(BIN)/helm $(BIN)/kind $(BIN)/kubectl
	$(BIN)/kind get clusters | grep -qx $(CLUSTER) || \
		$(BIN)/kind create cluster --name $(CLUSTER) --config tests/kind/cluster.yaml
	$(BIN)/kind export kubeconfig --name $(CLUSTER)
	docker tag kubereduce:dev kubereduce:$(TAG)
	$(BIN)/kind load docker-image --name $(CLUSTER) kubereduce:$(TAG)
	$(BIN)/kind load docker-image --name $(CLUSTER) --nodes $(CLUSTER)-control-plane $(MINIO_IMAGE) \
		2>/dev/null || echo 'The cluster will pull $(MINIO_IMAGE)'
	$(BIN)/helm upgrade --install kubereduce $(CHART) --kube-context kind-$(CLUSTER) \
		--namespace kubereduce --create-namespace --values tests/kind/values.yaml \
		--set-string image.tag=$(TAG) --wait --timeout 10m

cluster-down: | $(BIN)/kind
	$(BIN)/kind delete cluster --name $(CLUSTER)

image:
	@docker info >/dev/null 2>&1 || { echo 'This needs a running Docker.' >&2; exit 1; }
	docker build --tag kubereduce:dev .

chaos: $(DEV)
	$(BIN)/pytest tests/kind/test_chaos.py --verbose --capture=no --require-kind \
		--chaos-rounds $(ROUNDS) --chaos-seed $(or $(SEED),random)

bench: $(DEV)
	$(BIN)/python -m benchmarks $(ARGS)

dist: $(DEV) | $(BIN)/helm
	$(BIN)/uv build
	$(BIN)/helm package $(CHART) --destination dist

COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal \
	--python-version $(PYTHON_VERSION) --custom-compile-command 'make requirements' \
	--extra operator --extra delta --extra iceberg
requirements: | $(BIN)/uv
	$(COMPILE) --output-file requirements.txt $(ARGS)
	$(COMPILE) --extra dev --constraint requirements.txt --no-annotate \
		--output-file requirements-dev.txt $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || \
		{ echo 'This needs Python 3.14 or newer: make PYTHON=python3.14 ...' >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.txt uv

INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable .
$(RUNTIME): pyproject.toml requirements.txt | $(BIN)/uv
	$(INSTALL) --constraint requirements.txt
	@touch $@

$(DEV): pyproject.toml requirements-dev.txt | $(BIN)/uv
	$(INSTALL) --requirement requirements-dev.txt
	@touch $@

$(BIN)/actionlint $(BIN)/helm $(BIN)/kind $(BIN)/kubectl: | $(DEV)
	$(BIN)/python -m tests.support.tools $(@F)
	@ln -sf ../../.tools/bin/$(@F) $@
