# SPDX-License-Identifier: BSD-3-Clause
# tt_sim: the engine on simulated flash, without SPDK's application framework.

REPLAY_SOURCES := $(wildcard app/tt_sim/*.c)

$(OUT)/bin/tt_sim: $(call objects,$(REPLAY_SOURCES) $(ENGINE_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_UTIL_LIBS) -lm)

all: $(OUT)/bin/tt_sim
