# SPDX-License-Identifier: BSD-3-Clause

define HELP
make               install what is missing, get SPDK once, build build/bin/*
make demo          lose files to mock ransomware; query, view, roll back and verify
make run           serve a volume on a file over NVMe/TCP, on 127.0.0.1:4420
make test          every test; or test-unit, test-sim, test-replication, test-fuzz,
                   test-python, test-e2e, test-threads, test-faults, test-vm
make check         the quick checks and tests, in under 3 minutes
make soak          20 minutes of checked load, with over 100 kills of the target
make cuts          the simulator with 100,000 power cuts; CUTS=N for another number
make pair-cuts     the same for replication, with 10,000; PAIR_CUTS=N for another number
make bench         measure speed, or memory and more; see docs/performance.md
make lint          check the format, and run the static checks
make format        reformat the sources
make venv          only make build/venv, the Python environment of the scripts and tests
make lock          lock the dependencies that pyproject.toml names; UPGRADE=1 takes the newest
make install       install the programs, the tools, the library and a systemd unit
make uninstall     remove them, but not the configuration
make deb           pack the same as a Debian package, in build/
make clean         remove what was compiled

SPDK_ROOT=DIR      use your own built SPDK, 26.01 or later
BASE_PYTHON=FILE   use that Python, 3.11 or later, instead of the system's
BUILD=DIR          put what is compiled there instead of in build/
SANITIZE=1         build with ASan and UBSan, in build/sanitize/
PREFIX=DIR         install there instead of in /usr/local; also DESTDIR and SYSCONFDIR
PORT=N             the port for make run
PYTEST_ARGS=...    pass options to pytest, such as '-k rollback'
FUZZ_SECONDS=N     run each fuzzer of test-fuzz for that long; FUZZ_SEED=N varies the run
SOAK_MINUTES=N     run make soak for that long; SOAK_SEED=N chooses its seed
BENCH_ARGS=...     choose parts of make bench, such as 'memory --rounds 1'; see --help
FILES=...          lint or format only these files
V=1                show the commands
endef

BUILD := build
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/bdev_timetravel
OUT := $(BUILD)$(if $(filter 1,$(SANITIZE)),/sanitize)
# Tells the scripts and tests where this build's parts are.
SCRIPT_ENV = SPDK_ROOT=$(SPDK) TT_BUILD='$(abspath $(OUT))' PYTHONPATH='$(CURDIR)/rpc'

# These ship what was built. Under sudo, HOME is another, and make would build a second SPDK there.
ifneq ($(filter install deb,$(MAKECMDGOALS)),)
SPDK_ROOT ?= $(wildcard $(file <$(BUILD)/spdk-root))
endif

MAKEFLAGS += --no-builtin-rules --no-print-directory
ifeq ($(MAKELEVEL),0)
MAKEFLAGS += -j$(shell nproc)
endif
ifneq ($(V),1)
.SILENT:
endif
.DELETE_ON_ERROR:
.DEFAULT_GOAL := all

include mk/python.mk mk/spdk.mk

include mk/build.mk mk/version.mk mk/sim.mk mk/check.mk mk/test.mk mk/fuzz.mk mk/lint.mk mk/run.mk

include mk/vhost.mk mk/crypto.mk mk/bench.mk mk/threads.mk mk/soak.mk mk/cuts.mk mk/install.mk

.PHONY: help clean

help:
	$(info $(HELP))
	:

clean:
	rm -rf $(foreach out,$(BUILD) $(BUILD)/sanitize,$(addprefix $(out)/,bin obj spdk-root))
	rm -rf $(BUILD)/test $(BUILD)/fuzz $(BUILD)/cuts $(BUILD)/threads
