# A front for CMake. `make help` lists the targets.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all demo test test-full stress lint format bench install package wheel clean help

# A build folder keeps the generator that it was made with.
generator = $(if $(wildcard $(BUILD)/CMakeCache.txt),,$(if $(shell command -v ninja),-G Ninja))
configure = cmake -S . -B "$(BUILD)" $(generator) --log-level=WARNING $(CMAKE_FLAGS)
compile = cmake --build "$(BUILD)" --parallel $(JOBS)
ctest = ctest --test-dir "$(BUILD)" --parallel $(JOBS) --output-on-failure --no-tests=error $(if $(TESTS),-R '$(TESTS)')

all: ## build the tool, the libraries and the samples; install nothing
	@scripts/setup --check build
	$(configure)
	$(compile) --target gpuvm_product

demo: ## set up, build, and run the sample solver plain and under gpuvm
	@scripts/setup demo
	@$(MAKE) all
	"$(BUILD)/bin/solver" 2048 1 >/dev/null
	"$(BUILD)/bin/gpuvm" compare --policy lazy -- "$(BUILD)/bin/solver"

test: ## set up, build and run the tests; TESTS=REGEX chooses some
	@scripts/setup test
	$(configure) -DGPUVM_BUILD_TESTS=ON
	$(compile) --target gpuvm_quick_tests
	$(ctest) -E "$$(grep -v '^#' tests/variants/full-only | paste -sd '|')"

test-full: export BUILD := $(BUILD)
test-full: export JOBS := $(JOBS)
test-full: export CMAKE_FLAGS := $(CMAKE_FLAGS)
test-full: ## the same with every suite and mode; without TESTS also the variants, the demo and packaging
	@scripts/setup test-full
	$(configure) -DGPUVM_BUILD_TESTS=ON
	$(compile)
	$(ctest)
ifndef TESTS
	scripts/check-variants oclgrind address thread pocl7 intel pythons
	@$(MAKE) demo
	tests/package/check install fetch deb
	tests/python/check-installs
endif

stress: ## set up, build, and serve a million faults on 64 threads; STRESS='--seconds 60' shortens it
	@scripts/setup test
	$(configure) -DGPUVM_BUILD_TESTS=ON
	$(compile) --target stress
	"$(BUILD)/bin/stress" $(STRESS)

# clang-tidy needs a command for each file and cannot read GCC's precompiled headers, so it gets its own folder.
lint: override BUILD := $(BUILD)/lint
lint: ## set up, and check the format and lint of every file; ANALYSIS=deep follows calls further
	@scripts/setup lint
	$(configure) -DGPUVM_BUILD_TESTS=ON -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DGPUVM_UNITY_BUILD=OFF \
	  -DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON -DCMAKE_CUDA_COMPILER=NOTFOUND
	scripts/lint "$(BUILD)" $(JOBS)

format: ## rewrite the sources in the project's format
	scripts/lint --format

bench: ## set up, build and run the benchmarks
	@scripts/setup bench
	$(configure) -DGPUVM_BUILD_TESTS=ON
	$(compile) --target bench

install: all ## install under PREFIX (/usr/local), staged in DESTDIR if that is set
	DESTDIR="$(DESTDIR)" cmake --install "$(BUILD)" --prefix "$(PREFIX)"
	@if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then ldconfig; fi

package: ## set up, and make a .deb in the build folder
	@scripts/setup package
	@$(MAKE) all
	cd "$(BUILD)" && cpack

wheel: ## set up, and make a wheel for pip in the build folder
	@scripts/setup wheel
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) scripts/wheel "$(BUILD)"

clean: ## remove what was compiled
	[ ! -f "$(BUILD)/CMakeCache.txt" ] || $(compile) --target clean

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' Makefile
