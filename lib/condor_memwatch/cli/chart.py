"""A chart of memory over time, for a terminal."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence

from .terminal import is_unicode

Points = Sequence[tuple[float, float]]


def draw(
    points: Points,
    title: str,
    line_mib: float | None = None,
    x_label: str = "",
    x_ticks: Mapping[float, str] | None = None,
) -> None:
    """Draws nothing unless the points go forward in time."""
    times, sizes = [at for at, _ in points], [mib for _, mib in points]
    if len(points) < 2 or times != sorted(times) or times[0] == times[-1] or not is_unicode():
        return
    import plotext  # slow to import, and most reports draw nothing

    plotext.clear_figure()
    plotext.limit_size(False, False)
    plotext.plot_size(min(shutil.get_terminal_size().columns, 80), 14)
    # The line is drawn as steps, since nothing is known between two points.
    plotext.plot(
        [t for t in times for _ in "ab"][1:], [s for s in sizes for _ in "ab"][:-1], marker="hd"
    )
    if line_mib:
        plotext.horizontal_line(line_mib)
    top = max(*sizes, line_mib or 0, 1)
    plotext.ylim(0, top * 1.05)
    plotext.yticks(
        ticks := [round(top * quarter / 4) for quarter in range(5)], list(map(str, ticks))
    )
    if x_ticks:
        plotext.xticks(list(x_ticks), list(x_ticks.values()))
    plotext.title(title)
    plotext.xlabel(x_label)
    print(plotext.uncolorize(plotext.build()).rstrip())
