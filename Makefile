# uv installs the locked dependencies, and the interpreter that .python-version names.
UV ?= $(or $(shell command -v uv),$(CURDIR)/.uv/bin/uv)
RUN := "$(UV)" run --frozen

.PHONY: test lint demo install-test uv

test: uv
	$(RUN) pytest -q -n 2 --dist worksteal

lint: uv
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

demo: uv
	$(RUN) --no-dev fofe predict "Ada Lovelace was born in London."
	$(RUN) --no-dev fofe predict --model en-ontonotes "Siemens paid \$$2.5 billion for a plant in Ohio on Monday."
	$(RUN) --no-dev fofe predict --model es "Gabriel García Márquez nació en Colombia."
	$(RUN) --no-dev fofe predict --model zh "鲁迅在北京大学工作。"

install-test: uv
	UV="$(UV)" bash .ci/install-test

# Python runs outside the checkout, where .python-version does not redirect pyenv's shims.
uv:
	@test -x "$(UV)" \
		|| (cd / && python3 -m venv "$(CURDIR)/.uv" && "$(CURDIR)/.uv/bin/pip" install -q uv) \
		|| (curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL="$(CURDIR)/.uv/bin" sh)
