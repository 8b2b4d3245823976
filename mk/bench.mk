# SPDX-License-Identifier: BSD-3-Clause
# The benchmark. It runs from test/, as a package beside the harness that it uses.

LARGE_SOURCES := $(wildcard test/bench/large/*.c)

$(OUT)/bin/tt_large: $(call objects,$(LARGE_SOURCES) $(ENGINE_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_UTIL_LIBS))

$(OUT)/bin/tt_commits: $(call objects,test/bench/commits.c $(wildcard app/tt_tgt/*.c) \
		$(MODULE_SOURCES)) $(VHOST_LIBRARY) $(LINK_INPUTS)
	$(call link,$(SPDK_APP_LIBS))

.PHONY: bench

bench: all $(OUT)/bin/tt_large $(OUT)/bin/tt_commits test-packages
	cd test && $(SCRIPT_ENV) exec $(PYTHON) -m bench --folder $(abspath $(BUILD)) $(BENCH_ARGS)
