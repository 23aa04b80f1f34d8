# Each target sets up what it needs in .venv.

PYTHON ?= python3
BIN := .venv/bin
KERNEL := $(shell find exact_core/kernel -name '*.pyx' -o -name '*.pxd' -o -name '*.[ch]')
# mysqlclient builds only where a client library is; without it, its tests skip.
SERVER := $(shell (pkg-config libmariadb || pkg-config mysqlclient) 2>/dev/null && echo +server)
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup
ORDINARY := not packaging and not portability
QUICK_EXTRAS := test+mpi+app$(SERVER)
SLOW_EXTRAS := $(QUICK_EXTRAS)+reference

export PATH := $(CURDIR)/$(BIN):$(PATH)
# The tests start many processes, and each would compile the modules that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test test-slow test-packaging test-portability test-portability-quick test-long \
	test-lowest lint app reference
.PRECIOUS: .venv/with-%

demo: install
	mkdir -p demo
	rm -f demo/exact.db*
	$(BIN)/exact run mnist-sample --minutes 1 --db demo/exact.db
	$(BIN)/exact export mnist-sample --db demo/exact.db -o demo/best.model
	$(BIN)/exact report mnist-sample --db demo/exact.db -o demo/report.html

install: .venv/installed

test: .venv/with-$(QUICK_EXTRAS)
	$(PYTEST) -m 'not slow and $(ORDINARY)' $(PYTEST_FLAGS)

test-slow: .venv/with-$(SLOW_EXTRAS)
	$(PYTEST) -m 'slow and $(ORDINARY)' $(PYTEST_FLAGS)

test-packaging: .venv/with-$(QUICK_EXTRAS)
	$(BIN)/pytest -m packaging tests/test_packaging.py $(PYTEST_FLAGS)

test-portability: .venv/with-test+app+portability$(SERVER)
	$(BIN)/pytest -m portability tests/portability $(PYTEST_FLAGS)

test-portability-quick: .venv/with-test+app+portability$(SERVER)
	$(BIN)/pytest -m 'portability and quick' tests/portability $(PYTEST_FLAGS)

# test-slow, test-packaging and test-portability-quick in one run, which keeps every core busy.
test-long: .venv/with-$(SLOW_EXTRAS)+portability
	$(PYTEST) -m '(slow and $(ORDINARY)) or packaging or (portability and quick)' $(PYTEST_FLAGS)

test-lowest: .venv/with-portability
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --no-deps --extra formats --extra daemons \
		pyproject.toml -o build/lowest.txt
	$(BIN)/uv pip install --quiet --python build/lowest -c build/lowest.txt --editable ".[test]"
	build/lowest/bin/pytest -m 'not slow and $(ORDINARY)' $(PYTEST_FLAGS)

lint: .venv/with-lint+mpi+app+reference
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(filter %.pyx %.pxd,$(KERNEL)) $(wildcard boinc_app/*.pyx)
	$(BIN)/mypy
	$(BIN)/lint-imports

app: .venv/with-app$(SERVER)
	$(BIN)/python scripts/build_app.py

# For BOINC's wrapper: app-linux-x86_64, app-linux-aarch64 or app-windows-x86_64.
app-%: .venv/with-app$(SERVER)
	$(BIN)/python scripts/build_app.py --target $*

# PyTorch, for the benchmarks and the tests that compare with it, which is a large download.
reference: .venv/with-reference

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py $(KERNEL) | $(BIN)/pip
	@echo "Compiling the kernel and installing its libraries; this takes about a minute."
	$(BIN)/pip install --quiet --editable .
	touch $@

# Only the libraries of these extras, so that the kernel is built once for all targets.
.venv/with-%: pyproject.toml | .venv/installed
	$(BIN)/python scripts/requirements.py $(subst +, ,$*) > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	touch $@
