# SPDX-License-Identifier: BSD-3-Clause
# tt_check: the engine on a file. It takes the target's lock, and recounts as the simulator does.

CHECK_SOURCES := app/tt_check.c $(wildcard $(MODULE)/check/*.c) $(MODULE)/bdev/lock.c \
	$(MODULE)/sim/audit.c

$(OUT)/bin/tt_check: $(call objects,$(CHECK_SOURCES) $(ENGINE_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_UTIL_LIBS))

all: $(OUT)/bin/tt_check
