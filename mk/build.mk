# SPDX-License-Identifier: BSD-3-Clause
# Compiles the sources, plainly or under the sanitizers, and links the programs.

MODULE := module/bdev_timetravel
ENGINE_SOURCES := $(filter-out $(MODULE)/bdev/%,$(wildcard $(MODULE)/*/*.c))
MODULE_SOURCES := $(ENGINE_SOURCES) $(wildcard $(MODULE)/bdev/*.c rpc/*.c)
SIM_SOURCES := $(filter-out %_ut.c,$(wildcard test/sim/*.c)) app/tt_check/recount.c app/tt_check/rows.c

# CFLAGS and LDFLAGS are the user's. NDEBUG is never set: asserts stay on.
CFLAGS ?= -O2 -g
LANGUAGE_FLAGS := -std=gnu11 -D_GNU_SOURCE -pthread -I$(MODULE) -iquote app -iquote test \
	-isystem $(SPDK)/build/include -isystem /usr/include/liblzf \
	$(if $(filter x86_64,$(shell uname -m)),-mpopcnt)
# SPDK's callbacks have fixed signatures, so unused parameters are normal.
WARNINGS := -Wall -Wextra -Werror -Wno-unused-parameter
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

$(BUILD)/sanitize/% $(BUILD)/test/%: VARIANT_FLAGS := $(SANITIZERS)

# GCC optimises the engine as a whole, into one ordinary object that every program links.
ifeq ($(filter 1,$(SANITIZE))$(findstring clang,$(shell $(CC) --version 2>&1 || true)),)
WHOLE_ENGINE := $(BUILD)/obj/engine.o
ENGINE_PARTS := $(ENGINE_SOURCES:%.c=$(BUILD)/obj/%.o)
$(ENGINE_PARTS): VARIANT_FLAGS := -flto
$(WHOLE_ENGINE): $(ENGINE_PARTS)
	echo "  LINK  $@"
	$(CC) $(CFLAGS) -flto=auto -r -flinker-output=nolto-rel $^ -o $@
endif

# Of these sources, which have all of the engine or none of it.
objects = $(sort $(foreach object,$(1:%.c=$(OUT)/obj/%.o), \
	$(if $(filter $(object),$(ENGINE_PARTS)),$(WHOLE_ENGINE),$(object))))

# -MD rather than -MMD, since SPDK's headers count as system headers and can still change.
define compile
	echo "  CC    $@"
	mkdir -p $(@D)
	$(CC) $(LANGUAGE_FLAGS) $(WARNINGS) $(VARIANT_FLAGS) $(CFLAGS) -MD -MP -c $(1) -o $@
endef

define link
	echo "  LINK  $@"
	mkdir -p $(@D)
	$(CC) $(VARIANT_FLAGS) $(LDFLAGS) $(filter %.o,$^) $(1) -o $@
endef

COMPILE_INPUTS := $(SPDK_STAMP) mk/build.mk
LINK_INPUTS := $(SPDK_STAMP) $(SPDK_ARCHIVES) mk/spdk.mk

$(BUILD)/obj/%.o: %.c $(COMPILE_INPUTS)
	$(call compile,$<)

$(BUILD)/sanitize/obj/%.o: %.c $(COMPILE_INPUTS)
	$(call compile,$<)

$(BUILD)/test/obj/%.o: %.c $(COMPILE_INPUTS)
	$(call compile,-DTT_CHUNK_SHIFT=3 $<)

# SPDK's own programs. Their sources may not exist yet when make starts, so they are not named as
# prerequisites here; the .d files name them afterwards. Their warnings are not ours to fix.
$(OUT)/obj/spdk/%.o: WARNINGS := -w
$(OUT)/obj/spdk/%.o: $(COMPILE_INPUTS)
	$(call compile,-I$(SPDK)/lib/bdev -fno-strict-aliasing $(SPDK)/$*.c)

PROGRAMS := $(addprefix $(OUT)/bin/,tt_tgt bdevperf bdevio)

$(OUT)/bin/tt_tgt: $(call objects,$(wildcard app/tt_tgt/*.c)) | $(OUT)/bin/timekits
$(OUT)/bin/bdevperf: $(call objects,spdk/examples/bdev/bdevperf/bdevperf.c)
$(OUT)/bin/bdevio: $(call objects,spdk/test/bdev/bdevio/bdevio.c)
$(OUT)/bin/bdevio: EXTRA_LIBS := -lcunit

$(PROGRAMS): $(call objects,$(MODULE_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_APP_LIBS) $(EXTRA_LIBS))

.PHONY: all
all: $(PROGRAMS) $(OUT)/spdk-root

# Each .d file adds what its object included. The empty rule lets a source that one names be gone.
-include $(shell find $(BUILD)/obj $(BUILD)/sanitize/obj $(BUILD)/test/obj \
	-name '*.d' 2>/dev/null)
%.c: ;
