# SPDX-License-Identifier: BSD-3-Clause
# The engine on two threads, under ThreadSanitizer.

THREADS_OUT := $(BUILD)/threads
THREADS_SOURCES := test/threads/reads_ut.c $(ENGINE_SOURCES) $(SIM_SOURCES)

# gcc refuses fences under this sanitizer.
$(THREADS_OUT)/%: override CC := clang
$(THREADS_OUT)/%: override CFLAGS := -O1 -gline-tables-only
$(THREADS_OUT)/%: VARIANT_FLAGS := -fsanitize=thread

$(THREADS_OUT)/obj/%.o: %.c $(COMPILE_INPUTS) mk/threads.mk | test-packages
	$(call compile,-DTT_CHUNK_SHIFT=3 $<)

$(THREADS_OUT)/reads_ut: $(patsubst %.c,$(THREADS_OUT)/obj/%.o,$(THREADS_SOURCES)) $(LINK_INPUTS)
	$(call link,$(SPDK_UTIL_LIBS) -lcunit)

# Its fixed memory layout does not bear the wide address randomization of newer kernels.
test-threads: $(THREADS_OUT)/reads_ut
	echo "  RUN   $<"
	TSAN_OPTIONS=halt_on_error=1 setarch --addr-no-randomize $<

-include $(shell find $(THREADS_OUT)/obj -name '*.d' 2>/dev/null)
