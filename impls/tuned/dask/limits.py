"""The thresholds of the Dask back end. A poor value costs time, never correctness."""

FAN_OUT = 16
"""The most pieces that a task cuts its part into, in one round of an exchange."""
MIN_RANGE_BYTES = 1 << 23
"""Bytes of input for each range. With less, a long exchange would cost more in tasks than in work."""
MAX_SAMPLES = 256
"""From each part. A range's share is then off by about 1/16 at worst, and by far less on sorted data."""
MAX_SAMPLE_BYTES = 1 << 22
"""Wide slices give fewer samples, so that all of them together are no larger than this or than one part."""
MIN_THREADED_ELEMENTS = 1 << 16
"""Below this, handing the tasks to threads takes longer than running them."""
