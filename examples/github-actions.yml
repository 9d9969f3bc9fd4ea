# Validates a kernel on each pull request, and puts the table of `uniqbench compare` in the job summary.
# Copy it to .github/workflows/, name your KERNEL and workloads, and set the repository variable
# UNIQBENCH_URL to what pip should install: git+URL@COMMIT, or the address of a wheel.
name: unique

on: pull_request

permissions:
  contents: read

env:
  # A function in a file, or in a module, such as mylib.ops:unique.
  KERNEL: my_kernel.py:unique
  # Runs in a copy of each revision. This one installs your package, if there is one; yours may be `make`.
  BUILD: if [ -f pyproject.toml ] || [ -f setup.py ]; then pip install .; fi

jobs:
  kernel:
    runs-on: ubuntu-latest # for CUDA, use a runner with a GPU, and install cupy-cuda13x too
    timeout-minutes: 30
    steps:
      # HEAD is the pull request merged into its base, which is HEAD^.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # a build may ask git for its version
          submodules: recursive
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install
        env:
          UNIQBENCH_URL: ${{ vars.UNIQBENCH_URL }}
        run: python -m pip install "${UNIQBENCH_URL:?set this repository variable}"

      # Only a defect that the pull request adds fails the job. The log says which old ones it mends.
      # If the base lacks the kernel, or does not build, nothing is excused.
      - name: Validate
        run: uniqbench validate "$KERNEL@HEAD" --build "$BUILD" --baseline HEAD^

      # The table is written before compare exits 1, so a regression both shows and fails the job.
      # If the base lacks the kernel, the summary says that nothing was compared.
      - name: Compare
        run: |
          uniqbench compare "$KERNEL@HEAD^" "$KERNEL@HEAD" --build "$BUILD" --allow-new \
            --workload seed_rows --workload voxels --markdown - >> "$GITHUB_STEP_SUMMARY"
