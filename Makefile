PYTHON ?= python3
RUN := .venv/run
DEV := .venv/dev

.PHONY: run test test-interpreted lint fixtures bench accuracy site fuzz

run: $(RUN)/installed
	@$(RUN)/bin/spamd demo $(ARGS)

test: $(DEV)/installed
	$(DEV)/bin/pytest -n auto $(ARGS)

# The hot loops' own tests, on a copy that has only their source.
test-interpreted: $(DEV)/installed
	copy=$$(mktemp -d) && trap 'rm -r $$copy' EXIT && tar -c --exclude='*.so' pyproject.toml spamd tests fixtures | tar -xC $$copy \
	  && cd $$copy && PYTHONPATH=$$copy $(CURDIR)/$(DEV)/bin/pytest -n auto tests/bayes tests/mail tests/test_fixtures.py $(ARGS)

fixtures: $(DEV)/installed
	$(DEV)/bin/python -m tests.support.fixtures

lint: $(DEV)/installed
	$(DEV)/bin/ruff check
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

# The program under measurement runs without the test tools, some of which structlog would import.
bench: $(DEV)/installed $(RUN)/installed
	SPAMD_PYTHON=$(CURDIR)/$(RUN)/bin/python $(DEV)/bin/python -m benchmarks.speed
	SPAMD_PYTHON=$(CURDIR)/$(RUN)/bin/python $(DEV)/bin/python -m benchmarks.frontends
	SPAMD_PYTHON=$(CURDIR)/$(RUN)/bin/python $(DEV)/bin/python -m benchmarks.load
	SPAMD_PYTHON=$(CURDIR)/$(RUN)/bin/python $(DEV)/bin/python -m benchmarks.awkward
	SPAMD_PYTHON=$(CURDIR)/$(RUN)/bin/python $(DEV)/bin/python -m benchmarks.mailboxes --doveadm

accuracy: $(DEV)/installed
	$(DEV)/bin/python -m benchmarks.accuracy $(ARGS)

site: $(DEV)/installed
	$(DEV)/bin/python -m benchmarks.site $(ARGS)
	$(DEV)/bin/python -m benchmarks.users

fuzz: $(DEV)/installed
	$(DEV)/bin/pip install --quiet atheris
	for target in commands data mime loops mailbox milter spamc results; do $(DEV)/bin/python -m benchmarks.fuzz $$target || exit; done

# A compiled module would hide later changes to its source.
.venv/%/installed: pyproject.toml hatch_build.py $(shell grep -rlx 'import cython' spamd --include='*.py')
	@echo "Setting up $(@D)"
	@$(PYTHON) -m venv $(@D)
	@$(@D)/bin/pip install --quiet --disable-pip-version-check --editable '.$(if $(filter dev,$*),[test])'
	@touch $@
