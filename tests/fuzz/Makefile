# libFuzzer needs clang, so these targets are built apart from the library. Each names the sources
# that it needs in a line "// Links: PATH...", where a path may hold wildcards.
# `check` is short and repeatable. `explore` runs for DURATION seconds and keeps its corpus.

ROOT := ../..
OUT := $(ROOT)/build-fuzz
DURATION := 300

TARGETS := $(patsubst %_fuzz.cpp,%,$(wildcard *_fuzz.cpp))
CLANG := clang++ -std=c++20 -O1 -gline-tables-only -I$(ROOT)/src -I$(ROOT)/include -I$(ROOT) \
	-D_GLIBCXX_ASSERTIONS -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZ = $(LAUNCHER) $< -dict=words.dict -max_len=4200 -artifact_prefix=$(OUT)/$*-
linked = $(wildcard $(addprefix $(ROOT)/,$(shell sed -n 's|^// Links: ||p' $(1)_fuzz.cpp)))
objects = $(patsubst $(ROOT)/%.cpp,$(OUT)/%.o,$(ROOT)/tests/fuzz/$(1)_fuzz.cpp $(call linked,$(1)))

.SECONDARY:
.SECONDEXPANSION:
.PHONY: check explore

check: $(TARGETS:%=check-%)
explore: $(TARGETS:%=explore-%)

check-%: $(OUT)/%_fuzz
	$(FUZZ) -seed=1 -runs=100000 -len_control=0 -verbosity=0 -print_funcs=0

explore-%: $(OUT)/%_fuzz
	mkdir -p $(OUT)/$*-corpus
	$(FUZZ) -max_total_time=$(DURATION) $(OUT)/$*-corpus

$(OUT)/%_fuzz: $$(call objects,$$*)
	$(CLANG) $^ -ldeflate -o $@

$(OUT)/%.o: $(ROOT)/%.cpp
	@mkdir -p $(@D)
	$(CLANG) -MMD -MP -c $< -o $@

-include $(shell find $(OUT) -name '*.d' 2>/dev/null)
