BIN := .venv/bin
CORE := .venv/.core
READY := .venv/.ready

.PHONY: install demo test test-slow lint format docs bench wheel wheelhouse lock

install: $(CORE)

demo: $(CORE)
	$(BIN)/finesse demo demo

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile

test-slow: $(READY)
	$(BIN)/pytest -q -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/sqlfluff lint sql

format: $(READY)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: $(READY)
	$(BIN)/python -m finesse_sde.contracts.dictionary > docs/reference/data-dictionary.md
	$(BIN)/python -m benchmarks.page

bench: $(READY)
	$(BIN)/python -m benchmarks.page --measure

wheel: $(CORE)
	rm -rf dist
	$(BIN)/pip wheel --quiet --no-deps -w dist .

# Everything that an offline machine with this platform and Python needs. EXTRAS=[pet] adds one.
wheelhouse: wheel
	rm -rf wheelhouse
	$(BIN)/pip wheel --quiet -w wheelhouse -c requirements.lock "$$(ls dist/*.whl)$(EXTRAS)"

lock: $(READY)
	$(BIN)/uv pip compile --quiet --upgrade --universal --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o requirements.lock

# An environment that another Python version made is cleared.
$(CORE): requirements.lock .python-version
	python=$$(scripts/find-python) && { test -d .venv/lib/python$$(cat .python-version) \
		|| "$$python" -m venv --clear .venv; }
	$(BIN)/pip install --quiet -c requirements.lock -e .
	$(BIN)/python -m compileall -q finesse_sde
	touch $@

# The extras and the development tools as well.
$(READY): $(CORE)
	$(BIN)/pip install --quiet -r requirements.lock
	touch $@
