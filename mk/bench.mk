# SPDX-License-Identifier: BSD-3-Clause
# The benchmark. It runs from test/, as a package beside the harness that it uses.

.PHONY: bench

bench: all test-packages
	cd test && $(SCRIPT_ENV) exec $(PYTHON) -m bench --folder $(abspath $(BUILD)) $(BENCH_ARGS)
