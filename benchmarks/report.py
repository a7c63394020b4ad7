"""Prints each measurement as a row of a Markdown table, as soon as it is available."""

import statistics
from collections.abc import Callable


def print_heading(title: str) -> None:
    print(f"\n### {title}\n\n| Measure | Result | Compared |\n| --- | --- | --- |", flush=True)


def print_row(measure: str, result: str, compared: str = "") -> None:
    print(f"| {measure} | {result} | {compared} |", flush=True)


def print_timing(measure: str, seconds: float, **baselines: float) -> None:
    """Print the row for `measure`, with the ratio of `seconds` to each of `baselines`."""
    ratios = (
        f"{seconds / other:.2f}× {name.replace('_', ' ')}" for name, other in baselines.items()
    )
    print_row(measure, format_duration(seconds), ", ".join(ratios))


def format_duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.{1 if seconds < 0.02 else 0}f} ms"


def measure_median(measure: Callable[[], float], runs: int = 5) -> float:
    return statistics.median(measure() for _ in range(runs))


def measure_interleaved(*measures: Callable[[], float], runs: int = 15) -> list[float]:
    """Return the median of each of `measures`, interleaved to share background load."""
    samples = [[measure() for measure in measures] for _ in range(runs)]
    return [statistics.median(series) for series in zip(*samples, strict=True)]
