# SPDX-License-Identifier: BSD-3-Clause
# The checkout's one Python environment, and the lock files that fix its versions.

# Not in $(BUILD), since the scripts must find it without make.
VENV := build/venv
PYTHON := '$(CURDIR)/$(VENV)/bin/python'
LOCK := mk/requirements.txt

.PHONY: venv venv-for-build venv-packages lock

venv venv-for-build: $(filter lock,$(MAKECMDGOALS))
	scripts/make-venv.sh $(VENV) $(LOCK)

venv: venv-packages
# A build starts nothing before it has said all that the system lacks. make format needs less.
venv-for-build: build-packages

venv-packages:
	scripts/install-packages.sh python

# The installed tools run on the system's packages, so these two need no PyPI.
ifeq ($(filter install deb,$(MAKECMDGOALS)),)
all: venv-for-build
endif

# uv resolves for every Python and CPU at once. It has an environment of its own, so that a lock
# file that cannot be installed can still be mended.
COMPILE_LOCK := $(BUILD)/uv/bin/python -m uv pip compile --quiet --universal --python-version 3.11 \
	--custom-compile-command 'make lock' $(if $(filter 1,$(UPGRADE)),--upgrade)

# The scripts take the package spdk from the SPDK that they were built with.
lock: venv-packages
	scripts/make-venv.sh $(BUILD)/uv mk/requirements-lock.txt
	$(COMPILE_LOCK) pyproject.toml --all-extras --group dev --no-emit-package spdk -o $(LOCK)
	$(COMPILE_LOCK) --group training --constraints $(LOCK) -o mk/requirements-training.txt
