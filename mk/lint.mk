# SPDX-License-Identifier: BSD-3-Clause
# Static checks and formatting. FILES='...' limits either to the given files.

FILES := .ci/run $(shell find $(wildcard app module packaging rpc scripts test) -type f)
C_FILES := $(filter %.c %.h,$(FILES))
PYTHON_FILES := $(filter %.py scripts/timekits,$(FILES))
SHELL_FILES := $(filter %.sh .ci/run,$(FILES))

RUFF := $(PYTHON) -m ruff

TIDY_CHECKS := $(addprefix lint-tidy/,$(filter %.c,$(C_FILES)))
CHECKS := lint-c-format lint-layers lint-ruff lint-mypy lint-shell

.PHONY: lint lint-tidy lint-packages format $(CHECKS) $(TIDY_CHECKS)

# Goes on after a failure, so that one run reports everything.
lint:
	$(MAKE) --keep-going --output-sync $(CHECKS) lint-tidy
	echo "Lint found nothing."

lint-packages:
	scripts/install-packages.sh lint

lint-c-format: lint-packages
	$(if $(C_FILES),clang-format --dry-run --Werror $(C_FILES))

lint-layers: venv
	$(PYTHON) scripts/check_layers.py

lint-tidy: $(TIDY_CHECKS)

# The sanitizers' headers come with the compiler, and not with clang-tidy.
TIDY_FLAGS = $(LANGUAGE_FLAGS) -idirafter $(shell $(CC) -print-file-name=include)

# The output of a clean run only counts the warnings that were hidden in system headers.
$(TIDY_CHECKS): lint-tidy/%: lint-packages spdk
	output=$$(clang-tidy --quiet $* -- $(TIDY_FLAGS) 2>&1) || { echo "$$output"; exit 1; }

lint-ruff: venv
	$(if $(PYTHON_FILES),$(RUFF) check --quiet $(PYTHON_FILES))
	$(if $(PYTHON_FILES),$(RUFF) format --quiet --diff $(PYTHON_FILES))

lint-mypy: venv
	$(if $(PYTHON_FILES),$(PYTHON) -m mypy --no-error-summary)

lint-shell: lint-packages
	$(if $(SHELL_FILES),shellcheck --external-sources $(SHELL_FILES))

format: lint-packages venv
	$(if $(C_FILES),clang-format -i $(C_FILES))
	$(if $(PYTHON_FILES),$(RUFF) check --quiet --select I --fix $(PYTHON_FILES))
	$(if $(PYTHON_FILES),$(RUFF) format --quiet $(PYTHON_FILES))
