"""Output that the commands share. Outside text goes through `printable`, and is never markup."""

from __future__ import annotations

import functools
import json
import os
import shutil
import sys
from collections.abc import Container, Mapping, Sequence
from typing import TYPE_CHECKING

from ..text import printable, size

if TYPE_CHECKING:
    from rich.console import Console

Points = Sequence[tuple[float, float]]
_FEWEST_POINTS = 5  # A line of text tells fewer as well as a chart does.


@functools.cache
def _console() -> Console:
    from rich.console import Console  # This is slow to import, and JSON has no use for it.

    return Console()


def print_json(report: object) -> None:
    print(json.dumps(report), flush=True)


def warn(message: str) -> None:
    print(f"condor_memwatch: {printable(message)}", file=sys.stderr)


def say(line: str = "", style: str = "") -> None:
    print(paint(printable(line), style))


def paint(text: str, style: str) -> str:
    if not (style and _has_colour()):
        return text
    return _console().get_style(style).render(text)


def _has_colour() -> bool:
    # An empty NO_COLOR means nothing, but older versions of rich take it for a no.
    return bool(_console().color_system) and not os.environ.get("NO_COLOR")


def bar(part: float, whole: float, width: int, style: str = "") -> str:
    from rich.progress_bar import ProgressBar

    options = _console().options.update_width(width)
    drawn = ProgressBar(whole or 1, part if whole > 0 else 0, width, style="none")
    # With colour, rich also draws the empty part, which is the one that has no style here.
    drawn.complete_style = drawn.finished_style = style or "bold"
    filled = "".join(segment.text for segment in _console().render(drawn, options) if segment.style)
    return paint(filled.ljust(width), style)


def size_cell(mib: float | None) -> str:
    return "-" if mib is None else size(mib)


def table(rows: Sequence[Sequence[str]], on_the_left: Container[int]) -> None:
    """Prints rows under the headings of the first, aligned right but for the columns named.

    rich's Table takes a millisecond a row, and `--all` can list 100,000.
    """
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        cells = [
            cell.ljust(width) if column in on_the_left else cell.rjust(width)
            for column, (cell, width) in enumerate(zip(row, widths))
        ]
        say("  " + "  ".join(cells).rstrip(), "bold" if row is rows[0] else "")


def chart(
    points: Points,
    title: str,
    line_mib: float | None = None,
    x_label: str = "",
    x_ticks: Mapping[float, str] | None = None,
) -> None:
    """Draws memory over time, unless the points are few, or fail to go forward in time."""
    times, sizes = [at for at, _ in points], [mib for _, mib in points]
    if len(points) < _FEWEST_POINTS or times != sorted(times) or times[0] == times[-1]:
        return
    if _console().options.ascii_only:
        return
    import plotext  # This is slow to import, and most reports draw nothing.

    plotext.clear_figure()
    plotext.limit_size(False, False)
    plotext.plot_size(min(shutil.get_terminal_size().columns, 80), 14)
    # The line is drawn as steps, since nothing is known between two points.
    corners = [(at, mib) for (start, mib), end in zip(points, times[1:]) for at in (start, end)]
    plotext.plot(*map(list, zip(*corners, points[-1])), marker="hd")
    if line_mib:
        plotext.horizontal_line(line_mib)
    top = max(*sizes, line_mib or 0, 1)
    y_ticks = [round(top * quarter / 4) for quarter in range(5)]
    plotext.ylim(0, top * 1.05)
    plotext.yticks(y_ticks, list(map(str, y_ticks)))
    if x_ticks:
        plotext.xticks(list(x_ticks), list(x_ticks.values()))
    plotext.title(title)
    plotext.xlabel(x_label)
    print(plotext.uncolorize(plotext.build()).rstrip())
