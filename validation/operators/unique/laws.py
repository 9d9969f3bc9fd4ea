"""The laws of `unique`."""

from __future__ import annotations

import numpy as np

from uniqbench.impls.contract import Options, Result

from ...laws import Violation
from ...laws import keys as k
from ...laws.common import check_equal, first_true, show
from ...laws.facts import InputFacts, first_positions


def check(facts: InputFacts, options: Options, answer: Result, ours: bool) -> None:
    """Raise the first Violation. Entries that hold a NaN may be anywhere, unless the answer is `ours`."""
    matched = _MatchedAnswer(facts, options, answer)
    matched.check_padding()
    matched.check_values()
    if options.maintain_order:
        matched.check_order_of_appearance()
    elif options.sorted:
        matched.check_ascending(ours)
    matched.check_inverse()
    matched.check_counts()
    matched.check_index()
    if ours and options.sorted and not options.maintain_order:
        matched.check_nan_ties()
    if options.maintain_order or options.sorted:
        matched.check_order_past_size()
    if answer.order is not None:
        inverse = matched.inverse_from(answer.order)
        if matched.inverse is not None:
            check_equal("permutation", answer.order, np.argsort(matched.inverse, kind="stable"), "order")
            return
        try:
            check(facts, options, answer._replace(inverse=inverse, order=None), ours)
        except Violation as violation:
            raise Violation(
                "permutation", f"in the inverse that the order implies, {violation.detail}"
            ) from None


def check_any_index(facts: InputFacts, answer: Result) -> None:
    """The law of the index for a function that may give any occurrence."""
    assert answer.first is not None
    length = len(answer.first) if answer.total is None else max(int(answer.total), 0)
    first = answer.first[:length]
    keys = facts.keys_of(answer.values)[:length]
    wrong = (first < 0) | (first >= facts.length)
    if not wrong.any():
        wrong = k.differ(facts.keys.take(first, 0), keys)
    if not wrong.any() and answer.inverse is not None:  # which tells equal NaNs apart
        wrong = answer.inverse.reshape(-1)[first] != np.arange(len(first))
    if (at := first_true(wrong)) is not None:
        raise Violation("any-index", f"index[{at}] is {first[at]}, where values[{at}] does not occur")
    if (np.diff(np.sort(first)) == 0).any():
        raise Violation("any-index", "two entries have the same index")
    if answer.first[length:].any():
        raise Violation("padding", "the index is not padded with 0")


class _MatchedAnswer:
    """An answer, with each of its values matched to a class of the input."""

    def __init__(self, facts: InputFacts, options: Options, answer: Result) -> None:
        self.facts = facts
        self.options = options
        self.answer = answer
        self.inverse = None if answer.inverse is None else answer.inverse.reshape(-1)
        keys = facts.keys_of(answer.values)
        if self.inverse is not None:
            facts.learn_from(
                keys[: None if answer.total is None else max(int(answer.total), 0)], self.inverse
            )
        self.distinct, self.class_sizes = facts.census
        self.nan = k.holds_nan(self.distinct, facts.x.dtype)
        self.apart = self.nan & (not options.equal_nan)
        """True for the classes whose entries are all distinct, because they hold a NaN."""
        self.listings = np.where(self.apart, self.class_sizes, 1)
        """How often each class must be listed in the values."""
        self.total = int(self.listings.sum())
        self.length = len(keys) if options.size is None else min(options.size, self.total)
        self.values = answer.values[(slice(None),) * (facts.dim or 0) + (slice(self.length),)]
        self.padding = keys[self.length :]
        self.classes = self._match(keys[: self.length])

    def _match(self, keys: np.ndarray) -> np.ndarray:
        """Each value's class; -1 for one that is not in the input."""
        if np.array_equal(keys, self.distinct):
            return np.arange(len(keys))
        both, ranks = k.rank(np.concatenate([self.distinct, keys]))
        classes = np.full(len(both), -1)
        classes[ranks[: len(self.distinct)]] = np.arange(len(self.distinct))
        return classes[ranks[len(self.distinct) :]]

    def _value(self, position: int) -> str:
        return f"values[{position}] = {show(self.values, self.facts.dim, position)}"

    def _entry(self, position: int) -> str:
        return show(self.facts.x, self.facts.dim, position)

    def check_padding(self) -> None:
        if self.answer.total is None:
            return
        if int(self.answer.total) != self.total:
            raise Violation("total", f"the true count is given as {self.answer.total}, expected {self.total}")
        if not len(self.padding):
            return
        fill = np.array([[self.options.fill_value]]).astype(self.facts.x.dtype)
        filled = k.ordered(np.broadcast_to(fill, (1, k.entries(self.values, self.facts.dim).shape[1])))
        if (at := first_true(k.differ(self.padding, filled))) is not None:
            raise Violation("padding", f"values[{self.length + at}] is not {self.options.fill_value}")
        for name, output in (("counts", self.answer.counts), ("index", self.answer.first)):
            if output is not None and (at := first_true(output[self.length :] != 0)) is not None:
                raise Violation("padding", f"{name}[{self.length + at}] is {output[self.length + at]}, not 0")

    def check_values(self) -> None:
        if (at := first_true(self.classes < 0)) is not None:
            raise Violation("values", f"{self._value(at)} is not in the input")
        listed = np.bincount(self.classes, minlength=len(self.listings))
        if (extra := first_true(listed > self.listings)) is not None:
            value = self._value(int(np.argmax(self.classes == extra)))
            raise Violation(
                "values", f"{value} is listed {listed[extra]} times, expected {self.listings[extra]}"
            )
        if self.options.size is None and (lost := first_true(listed < self.listings)) is not None:
            entry = self._entry(self.facts.first[lost])
            if listed[lost]:
                times = "once" if listed[lost] == 1 else f"{listed[lost]} times"
                raise Violation("values", f"{entry} is listed {times}, expected {self.listings[lost]}")
            uniques = "1 unique" if self.length == 1 else f"{self.length} uniques"
            raise Violation("values", f"{entry} is missing: got {uniques}, expected {self.total}")

    def check_ascending(self, ours: bool) -> None:
        numbers = np.flatnonzero(~self.nan[self.classes])
        wanted = np.flatnonzero(~self.nan)[: len(numbers)]
        if (at := first_true(self.classes[numbers] != wanted)) is not None:
            self._misplaced("order", numbers[at], wanted[at])
        if ours and self.nan.any():
            wanted = np.repeat(np.arange(len(self.listings)), self.listings)[: self.length]
            if (at := first_true(self.classes != wanted)) is not None:
                self._misplaced("nan-order", at, wanted[at])

    def _misplaced(self, law: str, position: int, wanted: int) -> None:
        raise Violation(law, f"{self._value(position)}, expected {self._entry(self.facts.first[wanted])}")

    def _appearances(self) -> np.ndarray:
        """The position of every unique's first occurrence, ascending."""
        is_first = self.apart[self.facts.classes]
        is_first[self.facts.first] = True
        return np.flatnonzero(is_first)

    def check_order_of_appearance(self) -> None:
        wanted = self.facts.classes[self._appearances()[: self.length]]
        if (at := first_true(self.classes != wanted)) is not None:
            self._misplaced("order", at, wanted[at])

    def _all_classes(self) -> np.ndarray:
        """The values' classes, then those that the inverse implies for the uniques that `size` cut off."""
        if self.length == self.total or self.inverse is None:
            return self.classes
        implied = np.full(self.total, -1)
        implied[self.inverse] = self.facts.classes
        implied[: self.length] = self.classes
        return implied

    def check_inverse(self) -> None:
        inverse = self.inverse
        if inverse is None or not inverse.size:
            return
        if inverse.min() < 0 or inverse.max() >= self.total:
            outside = int(np.argmax((inverse < 0) | (inverse >= self.total)))
            raise Violation("inverse", f"inverse[{outside}] is {inverse[outside]}, outside [0, {self.total})")
        classes = self._all_classes()
        if (at := first_true(classes[inverse] != self.facts.classes)) is not None:
            target = self._value(inverse[at]) if inverse[at] < self.length else "another unique's rank"
            raise Violation(
                "inverse", f"inverse[{at}] is {inverse[at]}, sending {self._entry(at)} to {target}"
            )
        if self.apart.any() or self.length < self.total:
            uses = np.bincount(inverse, minlength=self.total)
            if (at := first_true(uses != self._sizes(classes))) is not None:
                raise Violation("inverse", f"the inverse names unique {at} {uses[at]} times")

    def _sizes(self, classes: np.ndarray) -> np.ndarray:
        return np.where(self.apart, 1, self.class_sizes)[classes]

    def check_counts(self) -> None:
        if self.answer.counts is not None:
            check_equal("counts", self.answer.counts[: self.length], self._sizes(self.classes))

    def check_index(self) -> None:
        if self.answer.first is None:
            return
        first = self.answer.first[: self.length]
        apart = self.apart[self.classes]
        if self.options.maintain_order:
            check_equal("index", first, self._appearances()[: self.length])
        if self.inverse is not None:
            check_equal("index", first, first_positions(self.inverse, self.total)[: self.length])
            return
        # A NaN that stays apart may claim any one occurrence of its class that no other has claimed.
        inside = np.clip(first, 0, max(self.facts.length - 1, 0))
        claimed = apart & (self.facts.classes[inside] == self.classes)
        check_equal("index", first, np.where(claimed, inside, self.facts.first[self.classes]))
        if (np.diff(np.sort(first[apart])) == 0).any():
            raise Violation("index", "two NaN entries have the same index")

    def inverse_from(self, order: np.ndarray) -> np.ndarray:
        """The only inverse that `order` can be the stable sort of."""
        n = self.facts.length
        if n and (order.min() < 0 or order.max() >= n or np.bincount(order).max() > 1):
            raise Violation("permutation", f"the order is not a permutation of 0 to {n - 1}")
        classes = self.facts.classes[order]
        is_first = k.run_starts(classes[:, None]) | self.apart[classes]
        if (at := first_true(~is_first[1:] & (order[1:] < order[:-1]))) is not None:
            raise Violation(
                "permutation", f"order[{at}] is {order[at]}, before the equal entry at {order[at + 1]}"
            )
        inverse = np.empty(n, np.int64)
        inverse[order] = np.cumsum(is_first) - 1
        return inverse

    def check_nan_ties(self) -> None:
        if not self.apart.any():
            return
        if self.inverse is not None:
            classes = self._all_classes()
            first = first_positions(self.inverse, self.total)
        elif self.answer.first is not None:
            classes = self.classes
            first = self.answer.first[: self.length]
        else:
            return
        if (at := first_true((classes[1:] == classes[:-1]) & (first[1:] < first[:-1]))) is not None:
            raise Violation(
                "nan-order", f"the NaN at {first[at]} is listed before the one at {first[at + 1]}"
            )

    def check_order_past_size(self) -> None:
        """The inverse keeps true ranks for the uniques that `size` cut off."""
        if self.inverse is None or self.length == self.total:
            return
        classes = self._all_classes()
        ranks = classes[~self.nan[classes]]
        if self.options.maintain_order:
            ranks = first_positions(self.inverse, self.total)
        if (np.diff(ranks) < 0).any():
            raise Violation("inverse", "past size, the inverse does not hold the uniques' true ranks")
