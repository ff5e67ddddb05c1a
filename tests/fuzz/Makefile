# libFuzzer needs clang, so these targets are built apart from the library, straight from src/.
# `check` is short and repeatable. `explore` runs for DURATION seconds and keeps its corpus.

SRC := ../../src
OUT := ../../build-fuzz
DURATION := 300

TARGETS := $(patsubst %_fuzz.cpp,%,$(wildcard *_fuzz.cpp))
SOURCES := $(wildcard $(SRC)/wire/*.cpp) $(addprefix $(SRC)/base/,ip_address.cpp text.cpp)
OBJECTS := $(patsubst %.cpp,$(OUT)/%.o,$(notdir $(SOURCES)))
CLANG := clang++ -std=c++20 -O1 -g -I$(SRC) -D_GLIBCXX_ASSERTIONS \
	-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all
FUZZ = $(LAUNCHER) $< -dict=words.dict -max_len=4200 -artifact_prefix=$(OUT)/$*-

vpath %.cpp $(SRC)/wire $(SRC)/base
.SECONDARY:
.PHONY: check explore

check: $(TARGETS:%=check-%)
explore: $(TARGETS:%=explore-%)

check-%: $(OUT)/%_fuzz
	$(FUZZ) -seed=1 -runs=100000 -len_control=0 -verbosity=0 -print_funcs=0

explore-%: $(OUT)/%_fuzz
	mkdir -p $(OUT)/$*-corpus
	$(FUZZ) -max_total_time=$(DURATION) $(OUT)/$*-corpus

$(OUT)/%_fuzz: $(OUT)/%_fuzz.o $(OBJECTS)
	$(CLANG) $^ -ldeflate -o $@

$(OUT)/%.o: %.cpp
	@mkdir -p $(OUT)
	$(CLANG) -MMD -MP -c $< -o $@

-include $(wildcard $(OUT)/*.d)
