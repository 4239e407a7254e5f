# Any Python 3 with venv installs uv. uv then finds or downloads the version in .python-version.
PYTHON ?= python3
UV := .uv/bin/uv
SYNC := $(UV) sync --quiet --locked --inexact

.PHONY: demo test lint install install-dev install-all

demo: install
	.venv/bin/taiyaku demo

test: install-dev
	.venv/bin/pytest -n 2 --dist loadfile

lint: install-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

install: $(UV)
	$(SYNC) --no-dev

install-dev: $(UV)
	$(SYNC) --all-extras --no-extra align

# The align extra compiles eflomal, so it needs a C compiler.
install-all: $(UV)
	$(SYNC) --all-extras

$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/pip install --quiet 'uv>=0.14'
