# SPDX-License-Identifier: BSD-3-Clause
# tt_check: the engine on a file. It takes the same lock as a target.

CHECK_SOURCES := $(wildcard app/tt_check/*.c) $(MODULE)/bdev/lock.c

$(OUT)/bin/tt_check: $(call objects,$(CHECK_SOURCES) $(ENGINE_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_UTIL_LIBS))

# tt_check and tt_tgt run the timekits that lies beside them, as they do once installed.
$(OUT)/bin/timekits: | $(SPDK_STAMP)
	mkdir -p $(@D)
	ln -sfr scripts/timekits $@

all: $(OUT)/bin/tt_check $(OUT)/bin/timekits
