# make run    validate, benchmark and write the report, quickly; ARGS=--full for everything
#             ARGS="--input pairs.npy --dim 0" passes other flags
# make test   run the tests on every core; ARGS="-k xla" passes flags
# make quick  the same without the slow ones
# make thorough  the longest tests, which `make test` leaves out; CI runs both
# make lint   ruff, mypy, clang-format and clang-tidy
# make native rebuild the C++ extensions in place
# Each first installs what it needs into VENV.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The extra for the NVIDIA driver, if one answers: CUDA 13 needs release 580. `make CUDA=` leaves it out.
CUDA ?= $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null \
	| awk -F. '/^[0-9]+\./ { print ($$1 >= 580 ? "cuda13" : "cuda12"); exit }')

# Each of these files records that the extras in its name are installed, and each set includes the one before.
GPU := $(if $(CUDA),-$(CUDA))
FOR_QUICK_RUN := $(VENV)/installed-xla$(GPU)
FOR_ANY_RUN := $(VENV)/installed-xla-dask-peers$(GPU)
FOR_EVERYTHING := $(VENV)/installed-dev-xla-dask-peers$(GPU)
# With any of these arguments, a run can use more libraries than the quick run does.
BEYOND_QUICK_RUN := --full --input --workload --size --op dask% fastremap% onnxruntime% polars%
comma := ,

# Packages are installed without bytecode, so Python must be free to cache what it loads.
# Otherwise each of the many processes that a run starts would compile torch's sources again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test quick thorough lint install native

run: $(if $(filter $(BEYOND_QUICK_RUN),$(subst =, ,$(ARGS))),$(FOR_ANY_RUN),$(FOR_QUICK_RUN))
	@$(MAKE) --no-print-directory native MODULES=$(if $(CUDA),all,_native)
	$(BIN)/uniqbench run $(ARGS)

test: MARKS = not thorough
quick: MARKS = not slow
thorough: MARKS = thorough
test quick thorough: install
	$(BIN)/python -m pytest --numprocesses logical --maxprocesses 8 --dist worksteal -m "$(MARKS)" $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	git ls-files -z '*.cpp' '*.hpp' '*.h' '*.cu' '*.cuh' | xargs -0 $(BIN)/clang-format --dry-run --Werror
	git ls-files -z 'impls/tuned/cpu/*.cpp' | xargs -0 $(BIN)/clang-tidy --quiet -p build/native

install: $(FOR_EVERYTHING)
	@$(MAKE) --no-print-directory native

# `_native` is the CPU's extension.
MODULES = all
native:
	@export PATH="$(abspath $(BIN)):$$PATH" MAKEFLAGS=; \
		cmake -S . -B build/native -G Ninja --log-level=WARNING -DPython_EXECUTABLE=$(abspath $(BIN))/python >/dev/null \
		&& cmake --build build/native --target $(MODULES)

$(FOR_ANY_RUN): INCLUDED = $(FOR_QUICK_RUN)
$(FOR_EVERYTHING): INCLUDED = $(FOR_QUICK_RUN) $(FOR_ANY_RUN)
$(FOR_QUICK_RUN) $(FOR_ANY_RUN) $(FOR_EVERYTHING): $(VENV)/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable '.[$(subst -,$(comma),$*)]' \
		--config-settings build.targets=path_only
ifeq ($(CUDA),cuda12)
	@$(BIN)/python -c 'import torch; exit(not torch.cuda.is_available())' \
		|| echo "This torch cannot use a CUDA 12 driver: install a CUDA 12 build of it into $(VENV)." >&2
endif
	@touch $@ $(INCLUDED)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "uniqbench needs Python 3.11 or newer: make PYTHON=python3.12" >&2; exit 2; }
	@{ command -v $(firstword $(CXX)) || command -v c++; } >/dev/null \
		|| { echo "uniqbench needs a C++17 compiler: install g++ or clang++, or name one in CXX." >&2; exit 2; }
	$(PYTHON) -m venv $(VENV)
