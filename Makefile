# Every target installs what it needs under .venv and .tools, without root or a prompt.
UV := sh tools/uv.sh
PYTHON := .venv/bin/python
# The tests prefer a distribution's Python, which is an optimized build. One from pyenv is not.
SYSTEM_PYTHON := $(or $(UV_PYTHON),$(firstword $(wildcard /usr/bin/python3.1[0-3])))
# One `pulumi up` starts Python three times, and the tests hundreds: let it keep its bytecode.
unexport PYTHONDONTWRITEBYTECODE
# More workers than cores, since the tests mostly wait. In file order, the slow lab starts first.
WORKERS ?= 3
# The agent's tests wait the most, so `make test` gives them one more.
AGENT_WORKERS ?= 4
PYTEST := -m pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder --durations 15
ETCD_TESTS := tests/kubernetes/test_life.py tests/pulumi_etcd/local/test_life.py \
	tests/pulumi_etcd/cli/any_change tests/pulumi_etcd/cli/test_changes.py \
	tests/pulumi_etcd/cli/any_moment tests/pulumi_etcd/cli/test_moments.py tests/pulumi_etcd/cli/test_on_a_stack.py \
	$(addprefix tests/etcd_bootstrap/,agent archive etcd oneshot/test_data.py)
ANY_MOMENT := tests/pulumi_etcd/cli/any_moment
ENGINE_TESTS := tests/promises/test_upgrade.py tests/test_program.py \
	$(addprefix tests/pulumi_etcd/,aws/test_engine.py gcp/test_engine.py local/test_access.py \
	cli/test_on_a_stack.py resources/test_gate.py review/test_main.py plugin/test_server.py)
# These start first, so that none of them is left to run alone at the end.
SLOW_LABS := $(addprefix tests/lab/,vsphere/test_cluster.py test_upgrade.py aws/test_stable.py \
	aws/test_elastic.py gcp/test_cluster.py)

.PHONY: help up down test suites quick lint test-long long long-pulumi seeds lab campaign simulate soak fuzz accept bench docs program dev

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]/ && NF == 2 { printf "make %-12s %s\n", $$1, $$2 }' Makefile

up: program ## Start or update a cluster on this computer
	@$(PYTHON) -m tools up

down: program ## Stop it, and keep its data
	@$(PYTHON) -m tools down

test: ## Lint, check the types and run the tests, the agent's on Python 3.9
	@$(MAKE) --no-print-directory -j2 lint suites

# Beside the lint, since a first mypy takes minutes on one core.
suites: dev
	$(PYTHON) $(PYTEST) --ignore tests/etcd_bootstrap
	"$$($(PYTHON) -m tools.python39)" $(PYTEST) -n $(AGENT_WORKERS) tests/etcd_bootstrap

quick: lint ## The same, with only the tests that start no etcd, Pulumi engine or lab
	$(PYTHON) $(PYTEST) --quick --ignore tests/lab

lint: dev ## Only lint and check the types
	$(PYTHON) -m ruff check
	$(PYTHON) -m ruff format --check
	$(PYTHON) -m mypy
	.venv/bin/lint-imports

test-long: long-pulumi long-3.5 long-3.4 long-3.6 long ## Run all five of these, outside the lab:

long: dev ## The tests that are too slow for CI
	$(PYTHON) $(PYTEST) -m long --ignore tests/lab

long-3.%: dev ## The tests of a running etcd, on that minor version
	TEST_ETCD=3.$* $(PYTHON) $(PYTEST) $(ETCD_TESTS) \
		-m 'not own_versions$(if $(filter 4,$*), and not unaided)'

long-pulumi: dev ## The tests of Pulumi's engine, on the newest CLI
	$(PYTHON) -c 'from tools import pulumi_cli; pulumi_cli.newest()'  # Longer than a test may take.
	TEST_PULUMI=newest $(PYTHON) $(PYTEST) $(ENGINE_TESTS) -m 'not own_versions'

seeds: dev ## Compare restores with live clusters: 200 seeds on etcd 3.7, 50 on each older one
	TEST_SEEDS=200 $(PYTHON) -m pytest -n $(WORKERS) $(ANY_MOMENT)
	for minor in 4 5 6; do \
		TEST_ETCD=3.$$minor TEST_SEEDS=50 $(PYTHON) -m pytest -n $(WORKERS) $(ANY_MOMENT) || exit; done

lab: dev ## Boot each platform's machines under systemd-nspawn (Linux, as root)
	$(PYTHON) $(PYTEST) -m 'long or not long' $(SLOW_LABS) \
		$(filter-out $(SLOW_LABS),$(wildcard tests/lab/*/test_*.py tests/lab/test_*.py))

campaign: dev ## Run seeded faults against clusters ON=local, gcp or aws; SEEDS="3 4" repeats those
	$(PYTHON) -m tests.campaign $(or $(ON),local) $(SEEDS)

simulate: dev ## Simulate a million schedules, with PyPy
	$(PYTHON) -m tests.support.simulation.at_length

soak: dev ## Run one cluster under faults for three hours, and check that nothing leaks
	$(PYTHON) -m tests.campaign.soak

fuzz: dev ## Fuzz each of the agent's parsers for a minute (Linux on x86-64, Python 3.11 or later)
	@$(UV) sync --frozen --inexact --only-group fuzz
	$(PYTHON) -m tests.fuzz

accept: dev ## Prove it on your own account, with a throwaway cluster like STACK=aws
	@$(PYTHON) -m tools.accept $(STACK)

bench: dev ## Measure the figures in the docs
	$(PYTHON) -m bench

docs: dev ## Generate docs/reference.md from the code
	$(PYTHON) -m tools.reference

program:
	@$(UV) sync --frozen --inexact --no-default-groups --group program

dev:
	@$(UV) sync --frozen --inexact --all-extras $(addprefix --python ,$(SYSTEM_PYTHON))
