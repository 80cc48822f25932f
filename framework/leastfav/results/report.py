"""What a demo returns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import attrs
import numpy as np

from leastfav.checks import Array
from leastfav.results.display import Preformatted, Readable, Table
from leastfav.results.estimate import Estimate
from leastfav.results.guarantee import Guarantee
from leastfav.results.records import Record

if TYPE_CHECKING:
    from leastfav import plots

_MAX_PANELS = 12


@attrs.frozen(eq=False, kw_only=True)
class Report(Readable, Record):
    """What a demo returns: text for reading, and the results behind it by name.

    Its picture has a plot for each result that can be drawn. `drawn_as` gives it others.
    """

    stored_as = "leastfav.Report"

    text: str
    results: Mapping[str, Any]
    _panels: tuple[plots.Panel, ...] = attrs.field(default=(), init=False)

    def drawn_as(self, *panels: plots.Panel) -> Self:
        """This report with its own plots, each a function of axes. JSON does not store them."""
        drawn = attrs.evolve(self)
        object.__setattr__(drawn, "_panels", panels)
        return drawn

    def sections(self) -> Sequence[Table | str]:
        return [Preformatted(self.text)]

    def headline(self) -> str:
        return ", ".join(map(str, self.results))

    def panels(self, estimator: Any = None, y: Any = None) -> list[plots.Panel]:
        return list(self._panels or islice(_panels(self.results), _MAX_PANELS))

    def plot(self, ax: Any = None) -> list[plots.Axes]:
        """Draw `panels`, on a sequence of as many axes or on a new figure."""
        from leastfav import plots

        return plots.figure(self.panels(), ax)


def _panels(results: Mapping[Any, Any], prefix: str = "") -> Iterator[plots.Panel]:
    """Each result's own plots, a plot of each array, and one of all the single numbers."""
    from leastfav import plots

    numbers = {}
    for key, result in results.items():
        name = f"{prefix}{key}"
        if isinstance(result, list | tuple):
            flat = all(isinstance(item, Real) for item in result)
            result = np.array(result, dtype=float) if flat else dict(enumerate(result))
        if isinstance(result, Readable):
            yield from (plots.titled(name, panel) for panel in result.panels())
        elif isinstance(result, Mapping):
            yield from _panels(result, f"{name}: ")
        elif isinstance(result, Real):
            numbers[name] = float(result)
        elif isinstance(result, np.ndarray) and result.dtype.kind in "iuf" and result.size:
            yield plots.titled(name, _plain_plot(result))
    if numbers:
        yield _plain_plot(np.array([*numbers.values()]), tuple(numbers))


def _plain_plot(value: Array, names: Sequence[str] | None = None) -> plots.Panel:
    """The plot of an estimate, less the legend that would call these numbers one."""
    numbers = Estimate(value=value, names=names, guarantee=Guarantee(kind="none", scope=""))
    return lambda ax: numbers.plot(ax).legend([], [], frameon=False)
