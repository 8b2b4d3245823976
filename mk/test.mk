# SPDX-License-Identifier: BSD-3-Clause
# Builds and runs the tests.

CUNIT_SUITES := unit sim replication
PYTEST_SUITES := python e2e vm
# Two lanes run side by side, each one suite at a time. Only the first compiles anything.
LANE_1 := $(addprefix test-,$(CUNIT_SUITES) threads fuzz faults vm)
LANE_2 := test-e2e test-python

.PHONY: test lane-1 lane-2 check $(LANE_1) $(LANE_2) test-packages

test: lane-1 lane-2
	echo "All tests passed."

lane-1 lane-2: lane-%: all test-packages
	for suite in $(LANE_$*); do \
		start=$$(date +%s); \
		$(MAKE) $$suite >$(BUILD)/$$suite.log 2>&1 || { cat $(BUILD)/$$suite.log; exit 1; }; \
		echo "  PASS  $$suite, in $$(($$(date +%s) - start)) s; see $(BUILD)/$$suite.log"; \
	done

# For use between commits: all of lint but clang-tidy, and the quickest tests of each kind.
CHECK_E2E := test_io.py test_rollback.py test_threads.py

check:
	$(MAKE) --keep-going --output-sync $(CHECKS)
	$(MAKE) test-unit
	TT_SIM_CUTS=400 $(MAKE) test-sim
	$(MAKE) all test-packages
	$(SCRIPT_ENV) $(PYTHON) -m pytest $(addprefix test/e2e/,$(CHECK_E2E))
	echo "The quick checks passed."

# Each *_ut.c is a program. It gets the other .c files of its folder, the engine and the simulator.
cunit_programs = $(patsubst %.c,$(BUILD)/%,$(wildcard test/$(1)/*_ut.c))
cunit_support = $(sort $(filter-out %_ut.c,$(wildcard test/$(1)/*.c)) $(ENGINE_SOURCES) $(SIM_SOURCES))

define cunit_suite
test-$(1): $(call cunit_programs,$(1))
$(call cunit_programs,$(1)): $(BUILD)/%: $(2)/%.o \
		$(patsubst %.c,$(2)/%.o,$(call cunit_support,$(1))) $(LINK_INPUTS)
	$$(call link,$$(SPDK_UTIL_LIBS) -lcunit)
endef
$(eval $(call cunit_suite,unit,$(BUILD)/sanitize/obj))
$(eval $(call cunit_suite,sim,$(BUILD)/test/obj))
$(eval $(call cunit_suite,replication,$(BUILD)/test/obj))

# Containers often set this, and each of the tests' thousands of commands would compile itself anew.
unexport PYTHONDONTWRITEBYTECODE

export UBSAN_OPTIONS ?= print_stacktrace=1

$(addprefix test-,$(CUNIT_SUITES)):
	for program in $^; do echo "  RUN   $$program"; $$program || exit; done

test-packages: venv-for-build
	scripts/install-packages.sh test

# Before the tests, since the guest's cannot reach the network.
.PHONY: s3-server
s3-server:
	scripts/get-seaweedfs.sh >/dev/null

test-e2e test-vm: s3-server

$(addprefix test-,$(PYTEST_SUITES)): test-%: all test-packages
	$(SCRIPT_ENV) $(PYTHON) -m pytest test/$* $(PYTEST_ARGS)

# Always under the sanitizers. The engine's objects are those of the unit tests.
test-faults: test-packages
	$(MAKE) SANITIZE=1 $(addprefix $(BUILD)/sanitize/bin/,tt_tgt tt_check)
	$(SCRIPT_ENV) TT_BUILD=$(abspath $(BUILD)/sanitize) $(PYTHON) -m pytest test/faults $(PYTEST_ARGS)
