# SPDX-License-Identifier: BSD-3-Clause
# The benchmark. It runs from test/, as a package beside the harness that it uses.

LARGE_SOURCES := $(wildcard test/bench/large/*.c)

$(OUT)/bin/tt_large: $(call objects,$(LARGE_SOURCES) $(ENGINE_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_UTIL_LIBS))

$(OUT)/bin/tt_commits: $(call objects,test/bench/commits.c test/bench/minimal.c \
		$(wildcard app/tt_tgt/*.c) $(MODULE_SOURCES)) $(VHOST_LIBRARY) $(LINK_INPUTS)
	$(call link,$(SPDK_APP_LIBS))

$(OUT)/bin/minimal_bdevperf: $(call objects,test/bench/minimal.c \
		spdk/examples/bdev/bdevperf/bdevperf.c $(MODULE_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_APP_LIBS))

.PHONY: bench

bench: all $(addprefix $(OUT)/bin/,tt_large tt_commits minimal_bdevperf) test-packages
	cd test && $(SCRIPT_ENV) exec $(PYTHON) -m bench --folder $(abspath $(BUILD)) $(BENCH_ARGS)
