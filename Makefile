# Each target makes its own virtual environment, from pinned versions.
PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: run test test-quick docs lint benchmark

run: .venv/installed
	$(BIN)/snakemake --cores $(CORES)

test: .venv/installed
	$(PYTEST)

test-quick: .venv/installed
	$(PYTEST) -m "not slow"

docs: .venv/installed
	rm -rf build/manual
	mkdir -p build/manual
	tar cf - README.md CHANGELOG.md CITATION.cff docs config results/reference figures/reference \
		| tar xf - -C build/manual
	$(BIN)/mkdocs build

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

benchmark: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[benchmarks]"
	$(BIN)/python benchmarks/run.py

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c "import sys; sys.version_info >= (3, 15) or sys.exit('depthdensity needs Python 3.15 or newer, but $(PYTHON) is %d.%d; run make PYTHON=python3.15, or use environment.yml' % sys.version_info[:2])"
	@command -v $(firstword $(CC)) >/dev/null || { echo "No C compiler found (CC=$(CC)); Snakemake's dependency immutables builds from source. Run apt-get install build-essential or xcode-select --install, or use environment.yml" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,slurm]"
	touch $@
