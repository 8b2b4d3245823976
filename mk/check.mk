# SPDX-License-Identifier: BSD-3-Clause
# tt_check: the engine on a file. It takes the same lock as a target.

CHECK_SOURCES := $(wildcard app/tt_check/*.c) $(MODULE)/bdev/lock.c

$(OUT)/bin/tt_check: $(call objects,$(CHECK_SOURCES) $(ENGINE_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_UTIL_LIBS))

# It has the timekits beside it read local times, as it does when both are installed.
$(OUT)/bin/timekits:
	mkdir -p $(@D)
	ln -sfr scripts/timekits $@

all: $(OUT)/bin/tt_check $(OUT)/bin/timekits
