# The usual tasks. Each first installs the Debian packages that it lacks.
#
#   make            build build/bin/weft, usable in place
#   make demo       show stock perftest running on Weft
#   make test       lint, and every scenario on its main paths; the parts are test-release,
#                   test-programs, test-fuzz, test-asan and test-tsan, and
#                   PYTEST_FLAGS='-k rping' narrows test-programs
#   make interop    test against Linux's rxe and siw in an emulated guest; needs root
#   make fuzz       fuzz each parser for FUZZ_SECONDS
#   make soak       what `make test` leaves out: the secondary paths, the long form of tests/soak
#                   and the other sanitized suites (the parts are soak-release, soak-asan and
#                   soak-tsan), beside fuzzing for SOAK_FUZZ_SECONDS; it takes an hour, and
#                   SOAK_PERCENT=10 plays a tenth of the seeds
#   make bench      measure against peers; BENCH_FLAGS=--help lists the choices
#   make lint       formatting and static checks
#   make deb        build/weft_VERSION_ARCH.deb
#   make package    that, and a tarball for any Linux, which needs micromamba
#   make applications  test current builds of real programs, from Debian and conda-forge
#   make portability   build with other compilers, run on an emulated Arm, and try the packages

JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 300
SOAK_FUZZ_SECONDS ?= 600
# Debian's, which sees Debian's pytest and pyverbs whatever comes first on PATH.
PYTHON ?= /usr/bin/python3
BUILD = cmake --build $(1) --parallel $(JOBS)
CTEST = ctest --test-dir $(1) --parallel $(JOBS) --output-on-failure --no-tests=error --timeout 300
LINT = PYTHON=$(PYTHON) JOBS=$(JOBS) nice scripts/lint build
# `make test` gives the sanitizers only the library's own suites.
LIBRARY_TARGETS = weft ibverbs rdmacm unit_test verbs_test rsocket_test
LIBRARY_TESTS = unit|verbs|rsocket
FULL_SUITES = --build-config Full --exclude-regex '^($(LIBRARY_TESTS)|soak|full-soak)'
# Most of these wait for timers, so they all run at once.
FULL_SEEDS = --build-config Full --tests-regex '^full-soak' --parallel 32
# GCC 12's sanitizers cannot start under the wider address randomisation of newer kernels.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all demo test test-release test-programs test-fuzz test-asan test-tsan interop fuzz bench \
	soak soak-release soak-asan soak-tsan lint deb package applications portability clean \
	configure-tests build-tests sanitized-suites asan-suites tsan-suites

all: needs-build
	cmake --preset release
	$(call BUILD,build) --target weft weft_documents ibverbs rdmacm weft_api weft_tools

demo: needs-demo all
	scripts/demo build/bin/weft

# The linters and the sanitized builds take the time that the tests leave idle. What they print
# waits in the pipe.
test: SHELL = /bin/bash
test: needs-lint configure-tests
	set -o pipefail; { $(LINT) && nice $(MAKE) sanitized-suites >/dev/null; } 2>&1 | { \
		$(MAKE) test-release test-programs test-fuzz </dev/null; \
		status=$$?; cat; exit $$status; }
	$(MAKE) test-asan test-tsan

# Both at once, since each build keeps little more than one core busy.
sanitized-suites:
	$(MAKE) asan-suites & first=$$!; $(MAKE) tsan-suites; status=$$?; wait $$first && exit $$status

asan-suites tsan-suites: %-suites:
	cmake --preset $*
	$(FIXED_ADDRESSES) $(call BUILD,build-$*) --target $(LIBRARY_TARGETS)

configure-tests: needs-test
	cmake --preset release -DWEFT_TESTS=ON -DWEFT_WERROR=ON

build-tests: configure-tests
	$(call BUILD,build)

lint: needs-lint configure-tests
	$(LINT)

test-release: build-tests
	$(call CTEST,build)

test-programs: build-tests
	$(PYTHON) -m pytest --numprocesses $(JOBS) $(PYTEST_FLAGS)

test-fuzz: needs-fuzz
	$(MAKE) -C tests/fuzz --jobs $(JOBS) LAUNCHER='$(FIXED_ADDRESSES)' check

# By default TSan sleeps for a second whenever a process exits with a thread alive.
test-tsan soak-tsan: export TSAN_OPTIONS = atexit_sleep_ms=0
test-asan test-tsan: test-%: needs-test %-suites
	$(FIXED_ADDRESSES) $(call CTEST,build-$*) --tests-regex '^($(LIBRARY_TESTS))'

interop: needs-interop build-tests
	$(PYTHON) -m pytest tests/interop --numprocesses 2 --dist loadgroup $(PYTEST_FLAGS)

fuzz: needs-fuzz
	$(MAKE) -C tests/fuzz --jobs $(JOBS) LAUNCHER='$(FIXED_ADDRESSES)' DURATION=$(FUZZ_SECONDS) explore

# The fuzzers take the time that the rest leaves idle.
soak: needs-test
	nice $(MAKE) fuzz FUZZ_SECONDS=$(SOAK_FUZZ_SECONDS) & fuzzers=$$!; \
		$(MAKE) soak-release soak-asan soak-tsan || { kill $$fuzzers; exit 1; }; wait $$fuzzers

soak-release: build-tests
	$(call CTEST,build) $(FULL_SUITES)
	$(call CTEST,build) $(FULL_SEEDS)
	$(PYTHON) -m pytest -m full $(PYTEST_FLAGS)

soak-asan soak-tsan: soak-%: needs-test
	cmake --preset $*
	$(FIXED_ADDRESSES) $(call BUILD,build-$*)
	$(FIXED_ADDRESSES) $(call CTEST,build-$*) $(FULL_SUITES)
	$(FIXED_ADDRESSES) $(call CTEST,build-$*) $(FULL_SEEDS)

bench: needs-bench all
	$(call BUILD,build) --target bench_peers
	PYTHONPATH=scripts $(PYTHON) -m bench $(BENCH_FLAGS)

deb: needs-package all
	$(call BUILD,build) --target package

package: deb
	JOBS=$(JOBS) scripts/build-tarball

applications: needs-applications build-tests
	$(PYTHON) -m pytest tests/applications $(PYTEST_FLAGS)

portability: needs-portability package
	$(PYTHON) -m pytest tests/portability $(PYTEST_FLAGS)

clean:
	rm -rf build build-asan build-tsan build-fuzz build-tarball build-other

needs-%:
	@scripts/install-packages $*
