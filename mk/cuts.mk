# SPDX-License-Identifier: BSD-3-Clause
# The simulator's long run. Without the sanitizers it is several times as fast; asserts stay on.

CUTS := 100000
CUTS_PROGRAM := $(BUILD)/cuts/histories
CUTS_SOURCES := test/sim/histories_ut.c $(ENGINE_SOURCES) $(SIM_SOURCES)
CUTS_SHARDS := $(shell seq $$(nproc))

$(BUILD)/cuts/%: VARIANT_FLAGS := -flto=auto

$(BUILD)/cuts/obj/%.o: %.c $(COMPILE_INPUTS)
	$(call compile,-DTT_CHUNK_SHIFT=3 $<)

$(CUTS_PROGRAM): $(patsubst %.c,$(BUILD)/cuts/obj/%.o,$(CUTS_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_UTIL_LIBS) -lcunit)

# The same for two stores and a link.
PAIR_CUTS := 10000
PAIR_SOURCES := $(wildcard test/replication/*.c) $(ENGINE_SOURCES) $(SIM_SOURCES)

$(BUILD)/cuts/replication: $(patsubst %.c,$(BUILD)/cuts/obj/%.o,$(PAIR_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_UTIL_LIBS) -lcunit)

.PHONY: pair-cuts
pair-cuts: $(BUILD)/cuts/replication
	TT_PAIR_CUTS=$(PAIR_CUTS) $<

.PHONY: cuts $(addprefix cuts/,$(CUTS_SHARDS))

cuts: $(addprefix cuts/,$(CUTS_SHARDS))
	echo "$(CUTS) power cuts passed."

# One for each CPU, with seeds of its own.
$(addprefix cuts/,$(CUTS_SHARDS)): cuts/%: $(CUTS_PROGRAM)
	TT_SIM_FIRST=$*000000 TT_SIM_CUTS=$$(($(CUTS) / $(words $(CUTS_SHARDS)) + 1)) $<

-include $(shell find $(BUILD)/cuts/obj -name '*.d' 2>/dev/null)
