"""One line of the results: our runs, the floor's, and whether the target holds."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Figure:
    label: str
    unit: str
    ours: list[float]
    floor: list[float]
    """Empty where there is nothing to compare with."""
    target: str
    limit: float
    """The worst median that meets the target."""
    more_is_better: bool = False
    every_run: bool = False
    """The limit is for the highest run, and not the median."""

    @property
    def holds(self) -> bool:
        ours = max(self.ours) if self.every_run else median(self.ours)
        return ours >= self.limit if self.more_is_better else ours <= self.limit


def within(label: str, ours: list[float], floor: list[float], seconds: float) -> Figure:
    return Figure(label, "s", ours, floor, f"floor + {seconds:g} s", median(floor) + seconds)


def times(label: str, ours: list[float], floor: list[float], factor: float) -> Figure:
    return Figure(label, "s", ours, floor, f"{factor:g} x floor", median(floor) * factor)


def table(figures: Iterable[Figure]) -> str:
    rows = [
        (
            figure.label,
            spread(figure.ours, figure.unit),
            spread(figure.floor, figure.unit),
            figure.target,
            ("met" if figure.holds else "**missed**") if figure.target else "",
        )
        for figure in figures
    ]
    return markdown(("", "pulumi-etcd", "floor", "target", ""), rows)


def markdown(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(cells)} |" for cells in (head, *rows))
    return "\n".join((first, "|---" * len(head) + "|", *rest))


def spread(values: Sequence[float], unit: str) -> str:
    """The median, then the least and the most."""
    if not values:
        return ""
    middle = median(values)
    digits = 0 if middle >= 100 else 1 if middle >= 10 else 2
    if len(values) == 1:
        return f"{middle:.{0 if middle == int(middle) else digits}f} {unit}".strip()
    return f"{middle:.{digits}f} {unit} ({min(values):.{digits}f} to {max(values):.{digits}f})"
