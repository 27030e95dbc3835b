"""What a row reports: figures, each beside what it is held against."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Figure:
    """With no value, `problem` says why. `samples` are the readings of which the value is the median."""

    label: str
    value: float | None = None
    unit: str = "s"
    samples: tuple[float, ...] = ()
    problem: str | None = None

    def named(self, label: str) -> "Figure":
        return replace(self, label=label)

    def less(self, other: "Figure") -> "Figure":
        if self.value is None or other.value is None:
            return Figure(self.label, problem=self.problem or other.problem)
        return Figure(self.label, self.value - other.value, self.unit)

    def per_task(self, tasks: int) -> "Figure":
        return Figure(self.label, self.value and self.value / tasks, "s a task", problem=self.problem)


@dataclass(frozen=True)
class Line:
    """`target` is the highest ratio of `figure` to `against` that meets it.

    Lines that name a `column` are shown as a grid of their ratios. The manual has the lines with a target,
    and those that are `for_manual`.
    """

    figure: Figure
    against: Figure | None = None
    target: float | None = None
    column: str | None = None
    for_manual: bool = False

    @property
    def ratio(self) -> float | None:
        base = self.against and self.against.value
        # A difference of two noisy times can come out below zero, and must not pass for a fast one.
        if self.figure.value is None or base is None or self.figure.value < 0 or base <= 0:
            return None
        return self.figure.value / base

    @property
    def met(self) -> bool | None:
        return None if self.target is None else self.ratio is not None and self.ratio <= self.target


@dataclass(frozen=True)
class Outcome:
    work: str
    lines: list[Line]
    note: str = ""
