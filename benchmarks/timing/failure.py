"""Why an implementation gets no time."""

from __future__ import annotations


class NotTimed(Exception):
    """A result's status other than `ok`, and the reason."""

    def __init__(self, status: str, reason: str, output: str = "") -> None:
        super().__init__(status, reason, output)
        self.status, self.reason, self.output = status, reason, output

    def record(self) -> dict[str, str]:
        return {"status": self.status, "reason": self.reason}
