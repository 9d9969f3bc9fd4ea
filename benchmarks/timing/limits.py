"""The fixed thresholds of sampling, checking and comparing. Times are in seconds.

Those that users can set are in `TimingSettings` and `compare.rules.Rules`.
"""

# Worker processes

HARNESS_TIMEOUT = 1800.0
"""For the harness's own work in a child: checking the largest answers takes minutes."""
CLOCK_TOLERANCE = 1e-3
"""How far a child's clock may be from its parent's, on CPUs whose counters are not quite in step."""
WARM_UP = 0.005
"""Before a turn of `bench`. It lets the previous process's threads stop spinning, and the CPU speed up."""

# Checking answers

CHECKS = 32
"""A kernel that is wrong on one call in five passes this many checks less than once in a thousand times."""
USER_CHECK_SECONDS = 10.0
"""For the optional checks of a user's code in `bench`. A built-in implementation gets half of the budget."""
PAIR_CHECK_SECONDS = 1.5
"""For the optional checks of a pair of processes in `compare`."""

# Forecasting a call's time in `bench`

TRIAL_DIVISOR = 32
"""A trial call gets the input's length divided by this."""
MIN_TRIAL_LENGTH = 2**15
"""In elements or slices. A shorter input gets no trial."""
MIN_FORECAST_SECONDS = 0.01
"""A shorter call is mostly overhead, so it says little about larger sizes."""
LONG_CALL = 0.5
"""A call that was forecast to take longer than this, and does, is not repeated."""

# Peak memory

TRACED_CALLS = 5
"""Threads overlap differently in each call, so the exact peak is the largest of several."""
COMPILER_BYTES = 2**24
"""A candidate that keeps more than this after a tiny call would do so in every new process."""

# A pair of processes in `compare`. Past the first two limits, a new pair tells more than further calls do.

PAIR_ROUNDS = {"cpu": 10, "cuda": 4}
PAIR_SECONDS = 0.6
TURN_SECONDS = {"cpu": 0.02, "cuda": 0.008}
"""Short, so that both sides meet the same disturbances."""
CALLS_PER_TURN = 24

# The number of pairs in `compare`

MIN_PAIRS = 3
"""Before the budget can stop a cell."""
USUAL_PAIRS = 4
"""Before the noise target can stop a cell."""
MAX_PAIRS = 16
LARGE_CHANGE = 0.2
"""A change that seems this much past the threshold gets up to MAX_PAIRS, whatever the budget."""
LARGE_INPUT_BYTES = 2**28
"""With a larger input, only one pair is alive at a time."""
