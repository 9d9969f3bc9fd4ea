# Validates a kernel on each pull request, and puts the table of `uniqbench compare` in the job summary.
# Copy it to .github/workflows/, name your KERNEL and workloads, and set the repository variable
# UNIQBENCH_URL to what pip should install: git+URL@COMMIT, or the address of a wheel.
name: unique

on: pull_request

permissions:
  contents: read

env:
  KERNEL: my_kernel.py:unique

jobs:
  kernel:
    runs-on: ubuntu-latest # for CUDA, use a runner with a GPU, and install cupy-cuda13x too
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # HEAD is the pull request merged into its base, which is HEAD^
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"

      - name: Install
        env:
          UNIQBENCH_URL: ${{ vars.UNIQBENCH_URL }}
        run: python -m pip install "${UNIQBENCH_URL:?set this repository variable}"

      - name: Validate
        run: uniqbench validate --impl "$KERNEL"

      # The table is written before compare exits 1, so a regression both shows and fails the job.
      - name: Compare
        run: |
          base="$KERNEL@HEAD^"
          git cat-file -e "HEAD^:${KERNEL%:*}" 2>/dev/null || base=torch # the kernel is new
          uniqbench compare "$base" "$KERNEL" --workload seed_rows --workload voxels \
            --markdown - >> "$GITHUB_STEP_SUMMARY"
