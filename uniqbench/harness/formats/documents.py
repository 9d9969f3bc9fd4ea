"""The stored documents at their current versions. Times are in seconds.

Any text in them may come from a user's code or files: escape it before display.
"""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict

Files = dict[str, str]
"""The SHA-256 of each file that an implementation loaded. A path is relative to the top of the repository (or
else to the current folder), or starts with `site-packages/`, `~/` or `/`. Release 0.2 did not store them."""


FAILURES = ("wrong", "crashed", "timed out")
"""The statuses of a timing that are the implementation's fault. Any other but "ok" is a skip."""

ROLES = ("base", "new")
"""The two sides of a comparison."""


class Document(TypedDict):
    format: str
    format_version: int


class Provenance(TypedDict):
    time: str  # ISO 8601
    hardware: dict[str, Any]  # cpu, cores, threads, memory_bytes, gpu, driver, system; isa if known
    versions: dict[str, str]
    commit: str | None
    dirty: bool | None


class RunDocument(Document):
    provenance: Provenance
    complete: NotRequired[bool]  # false if the run was cut short


class TimedRun(RunDocument):
    method: int
    """Times from different methods are never joined. 1 repeated one input, 2 varies it, and 3 also varies its
    set of values."""


class StoredCase(TypedDict):
    workload: str
    group: str
    op: str
    dim: int | None
    size: int | None
    device: str
    outputs: str
    sorted: bool
    summary: NotRequired[str]  # what the workload is, in one line
    threads: NotRequired[int | None]  # where it differs from the document's settings
    site: NotRequired[str]  # for a recorded call: the caller's file name and line
    library: NotRequired[str]  # for a recorded call: whose function was called, by default torch's
    calls: NotRequired[int]  # for a recorded call: how many of the program's calls it stands for
    shape: NotRequired[list[int]]  # of the first input
    dtype: NotRequired[str]
    bytes_in: NotRequired[int]  # of all inputs


class Timing(TypedDict, total=False):
    """One implementation on one case. Any status but "ok" has a reason and no figures."""

    status: str
    reason: str
    samples: list[float]
    checked: int  # how many of its answers were checked
    under_floor: bool  # true if too fast to have read its input and written its outputs
    length_out: int
    bytes_out: int
    working_bytes: int | None
    first_call: float
    first_call_cold: float
    first_call_cached: float
    device_time: float  # in which the GPU ran any of a call's kernels or copies
    not_profiled: str  # why there is no device time, if one was asked for
    throttled: list[int]  # the positions of the samples that were taken on a throttled GPU


class TimedCase(StoredCase):
    cells: dict[str, Timing]


class Timings(TimedRun):
    settings: dict[str, Any]
    bandwidth: dict[str, float]  # bytes a second that a copy moves, by device
    implementations: dict[str, dict[str, Any]]
    """By name: origin ("ours", "library" or "user"), summary, commit, dirty and files."""
    cases: list[TimedCase]
    note: NotRequired[str]  # of a quick `uniqbench run`: what it covered, and how to get the rest


class Coverage(TypedDict):
    """Of the triples of a size class, this mode and one level of another factor."""

    reached: int  # those that a judged case has
    feasible: int  # those that the implementation takes
    longest: int  # the most elements, or slices along a dim, in a judged case


class Skipped(TypedDict):
    outcome: str
    reason: str
    cases: int  # 0 for what the capabilities rule out


class VerdictRow(TypedDict):
    implementation: str
    device: str
    op: str
    mode: str
    outcome: str
    """The gravest of its cases: "wrong", "crashed", "timed_out", "known_defect", "warning", "excused" or
    "pass". If none was judged: "unsupported", "unavailable" or "not_run". If cut short with none failing:
    "unfinished"."""
    reason: str | None  # why there is no verdict
    conventions: NotRequired[list[str]]  # the declared departures from the contract that it was held to
    coverage: NotRequired[Coverage]
    sanitized: NotRequired[dict[str, int]]  # the cases rerun under compute-sanitizer, by tool
    cases: dict[str, int]  # by outcome, which may also be "unsupported", "capped" or "not_run"
    skipped: list[Skipped]
    findings: list[int]
    plan: NotRequired[str]  # a digest of the operator's cases, if the row has findings
    seconds: float  # for the whole operator, so the same in each mode's row


class Finding(TypedDict):
    """The failures that share one cause, shown on the smallest case."""

    id: int
    implementation: str
    device: str
    op: str
    modes: list[str]
    dtypes: list[str]
    cases: int
    outcome: str
    law: str
    rule: str  # the law in words
    detail: str
    when: str | None  # the circumstance that it needs, such as a side stream
    input: dict[str, Any]  # dtype, shape, layout, text
    options: str
    tags: list[str]
    expected: str
    actual: str
    output: str  # a traceback, or empty
    reproducer: str | None  # a Python script
    reproduced: bool  # whether it failed again in a new process
    defect: str | None  # an id in the document's defects
    # With several inputs, each one's name, dtype, shape and layout, and its dtypes in all the cases.
    inputs: NotRequired[list[dict[str, Any]]]
    hint: NotRequired[str]  # a library's known defect that fits, in case the function calls that library
    also: NotRequired[list[str]]  # the other laws that its cases break
    case: NotRequired[dict[str, Any]]  # the shrunk case, for replaying: see validation/cases/stored.py
    failures: NotRequired[dict[str, str]]  # by the fingerprint of each of its cases, the law that it broke
    largest: NotRequired[int]  # the most elements in one of its cases; only earlier releases wrote it


class Baseline(TypedDict):
    name: str  # as given to --baseline
    mended: list[Finding]  # its findings that are gone
    notes: list[str]


class DefectRow(TypedDict):
    """A known defect of a library that was validated."""

    id: str
    implementation: str
    device: str
    op: str
    versions: str
    summary: str
    link: str
    status: str  # "present", "fixed" or "not_seen"


class Verdicts(RunDocument):
    profile: str
    seed: int
    strict: bool
    seconds: float
    filters: dict[str, dict[str, list[str]]]  # dtypes, modes and tags, each with only and skip
    stopped_early: bool
    status: str  # "pass", "fail", "nothing_ran" or "incomplete"
    implementations: list[dict[str, Any]]  # name, summary, origin, style, printed_bytes; commit, dirty, files
    matrix: list[VerdictRow]
    findings: list[Finding]
    defects: list[DefectRow]
    baseline: NotRequired[Baseline]


class Cause(TypedDict):
    """A function, or a GPU's kernel, copy or wait, with its seconds in a call on each side."""

    name: str
    base: float
    new: float
    counts: NotRequired[dict[str, float]]  # on a GPU, by side: how often it occurs in a call


class Profiles(TypedDict, total=False):
    """What profiling both sides adds to a compared case."""

    causes: list[Cause]  # the largest difference first
    device_time: dict[str, float]  # by side; as in Timing
    page_faults: dict[str, float]  # on the CPU, by side: how many in a call
    not_profiled: str  # why the others are missing or empty


class ComparedCase(StoredCase, Profiles):
    caches: str
    verdict: str  # "slower", "faster", "no change", "too noisy", "failed", "skipped" or "unfinished"
    stopped: str | None
    problems: NotRequired[dict[str, dict[str, str]]]  # by side: status, reason
    pairs: NotRequired[int]
    under_floor: NotRequired[list[str]]  # the sides too fast to have read the input and written the outputs
    wall: NotRequired[dict[str, Any]]  # base, new, ratio, interval, samples
    throttled: NotRequired[dict[str, int]]  # by side: how many samples were taken on a throttled GPU
    gpu: NotRequired[dict[str, Any]]  # up to release 0.2: the time between CUDA events, idle time included


class Comparison(TimedRun):
    settings: dict[str, Any]
    base: dict[str, Any]  # spec, commit, subject, dirty, versions, threads, files
    new: dict[str, Any]
    cells: list[ComparedCase]


CommitStatus = Literal["measured", "wrong", "build failed", "crashed", "missing", "not measured"]


class Commit(TypedDict):
    commit: str  # the full hash, the version or the interpreter
    label: str
    subject: str
    date: str | None  # ISO 8601
    status: CommitStatus
    reason: str
    log: str
    findings: list[Finding]
    failures: NotRequired[dict[str, str]]  # as in Finding, if it was validated; kept in the progress only
    end_failures: NotRequired[dict[str, str]]  # the same, for the further cases tried at the range's ends
    failed_workloads: NotRequired[dict[str, dict[str, str]]]  # by workload: status, reason
    code: NotRequired[str]  # equal for commits whose tracked files are identical
    contents: NotRequired[str]  # a digest of what it was built from
    files: NotRequired[Files]
    times: dict[str, dict[str, float]]  # by workload, then implementation: the spec and the stock library


class Change(TypedDict):
    commit: str
    workload: str
    ratio: float  # the time at `commit` over the time at `since`
    interval: list[float]
    since: str  # the last commit known to be unaffected
    skipped: list[str]  # commits between the two that could not be measured, and so share the blame
    standing: bool  # still there at the last commit
    evidence: ComparedCase
    causes: NotRequired[list[Cause]]  # those of the evidence, if the change was confirmed
    changed_files: NotRequired[list[str]]  # between `since` and `commit`, if the change was confirmed


class Defect(TypedDict):
    """One stretch of commits that have a defect. A defect that comes back has one for each stretch."""

    law: str
    introduced: str | None  # null if it is there at the range's start
    mended: str | None  # null if it still stands
    commits: list[str]  # the measured commits that have it
    outcome: str  # "wrong", "crashed" or "timed_out"
    detail: str
    input: str  # the shrunk input in words; or the workloads, if only a timed call shows it
    finding: Finding | None
    excused: bool  # true if the baseline has it
    unseen_since: NotRequired[str]  # if `mended` is null: the commit from which it may only be hiding


class History(TimedRun):
    spec: str
    op: str
    axis: str  # "commit", "release" or "interpreter"
    device: NotRequired[str]  # if there is just one
    load_per_cpu: NotRequired[float]  # the load average when the run began, over the number of CPUs
    workloads: dict[str, str]  # summaries by label
    commits: list[Commit]  # oldest first
    wrong: list[str]
    defects: NotRequired[list[Defect]]  # release 0.2 did not store them
    baseline: NotRequired[Baseline]
    regressions: list[Change]  # only those that a paired comparison confirmed
    improvements: list[Change]
    dismissed: list[Change]  # suspicions that it did not confirm


class SinglePair(TypedDict, total=False):
    """Two points timed in one pair of processes."""

    ratio: float
    problems: dict[str, dict[str, str]]  # in place of the ratio; as in ComparedCase


PairedResult = SinglePair | ComparedCase


class TracedFinding(TypedDict):
    finding: Finding
    commit: str  # where it was shrunk
    replays: dict[str, str]  # by a commit's `code`: "fails", "passes", "masked" or "unclear"


class Progress(Document):
    """What `track` keeps in order to resume. Release 0.2 stored no environment and no stamps."""

    points: dict[str, Commit]
    comparisons: dict[str, list[PairedResult]]  # by three lines: the old point, the new one, and the kind
    environment: NotRequired[str]  # a digest of the environment variables
    stamps: NotRequired[dict[str, list[int] | None]]  # by path: size and time of change; null if it is gone
    findings: NotRequired[list[TracedFinding]]


class Inspection(Document):
    shape: list[int]
    dtype: str
    dim: int | None
    unique: int
    strategy: str
    strategies: dict[str, str]  # by device


class RecordingSummary(Document):
    """A recording's summary. Each saved call's metadata is a `recording.Call` under the same format."""

    complete: bool
    left_out: dict[str, int]  # calls that were not saved, by reason; lower bounds unless complete
    calls: NotRequired[dict[str, int]]  # by a saved file's number: the calls that it stands for, if over 1
    missed_workers: NotRequired[int]  # processes that started before the block, whose calls were not seen
