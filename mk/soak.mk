# SPDX-License-Identifier: BSD-3-Clause
# The soak test. It is too long for make test, and runs from test/ like the benchmark.

.PHONY: soak

soak: all test-packages
	cd test && $(SCRIPT_ENV) exec $(PYTHON) -m soak --folder $(abspath $(BUILD)) \
		$(addprefix --minutes=,$(SOAK_MINUTES)) $(addprefix --seed=,$(SOAK_SEED))
