"""Why an implementation gets no time."""

from __future__ import annotations


class Failure(Exception):
    """A cell's status other than `ok`, and the reason."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(f"{status}: {reason}")
        self.status, self.reason = status, reason

    @classmethod
    def of(cls, error: Exception) -> Failure:
        """The verdict on an implementation that raised `error`."""
        if isinstance(error, NotImplementedError):
            return cls("unsupported", str(error) or "raises NotImplementedError")
        return cls("crashed", f"{type(error).__name__}: {error}".strip().removesuffix(":")[:500])
