# SPDX-License-Identifier: BSD-3-Clause
# Each test/fuzz/NAME_fuzzer.c is a libFuzzer program, linked with the engine, the simulator and the
# folder's other .c files. If there is a folder test/fuzz/NAME_fuzzer.seeds, it has the first inputs.

FUZZ_SECONDS := 5
FUZZ_SEED := 1
FUZZ_CFLAGS := -O0 -gline-tables-only
FUZZERS := $(basename $(notdir $(wildcard test/fuzz/*_fuzzer.c)))
FUZZ_OUT := $(BUILD)/fuzz
FUZZ_SUPPORT := $(filter-out %_fuzzer.c,$(wildcard test/fuzz/*.c)) $(ENGINE_SOURCES) $(SIM_SOURCES)

# Only clang has libFuzzer. In a short run, optimising would take longer than fuzzing does.
$(FUZZ_OUT)/%: override CC := clang
$(FUZZ_OUT)/%: override CFLAGS := $(FUZZ_CFLAGS)
$(FUZZ_OUT)/%: VARIANT_FLAGS := $(SANITIZERS) -fsanitize=fuzzer

$(FUZZ_OUT)/obj/%.o: %.c $(COMPILE_INPUTS) mk/fuzz.mk | test-packages
	$(call compile,$<)

$(addprefix $(FUZZ_OUT)/,$(FUZZERS)): $(FUZZ_OUT)/%: $(FUZZ_OUT)/obj/test/fuzz/%.o \
		$(patsubst %.c,$(FUZZ_OUT)/obj/%.o,$(FUZZ_SUPPORT)) $(LINK_INPUTS)
	$(call link,$(SPDK_UTIL_LIBS))

FUZZ_RUNS := $(addprefix fuzz/,$(FUZZERS))

.PHONY: test-fuzz $(FUZZ_RUNS)

test-fuzz: $(FUZZ_RUNS)

# Their inputs are a few edits. From libFuzzer's first lengths, a short run would not reach a whole one.
$(addprefix fuzz/,$(addsuffix _fuzzer,block checkpoint format1 journal)): \
	FUZZ_OPTIONS := -len_control=0 -max_len=24

# A failure's report names the file with its input. To repeat it, give that file to the program.
$(FUZZ_RUNS): fuzz/%: $(FUZZ_OUT)/%
	rm -rf $<.corpus
	mkdir $<.corpus
	$< -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix=$<- \
		$(FUZZ_OPTIONS) $<.corpus $(wildcard test/fuzz/$*.seeds) \
		>$<.log 2>&1 || { tail -n 80 $<.log; exit 1; }
	echo "  FUZZ  $<: $$(tail -n 1 $<.log)"

-include $(shell find $(FUZZ_OUT)/obj -name '*.d' 2>/dev/null)
