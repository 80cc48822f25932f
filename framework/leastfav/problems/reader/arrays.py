"""The array that the reader returns."""

from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from leastfav.checks import Array, Labels
from leastfav.problems.reader.numerals import folded


class LabelledArray(np.ndarray[Any, np.dtype[np.float64]]):
    """An array with ``labels``, also under pandas' names. What is computed from it has none."""

    titles: Mapping[str, bool] = MappingProxyType({})
    """Those of all the file's columns, and whether each holds text."""
    _labels: Callable[[], Labels] = Labels
    index = property(lambda self: self.labels.index and np.array(self.labels.index, object))
    columns = property(lambda self: self.labels.columns and np.array(self.labels.columns, object))

    @classmethod
    def of(cls, values: Array, labels: Labels | Callable[[], Labels]) -> Self:
        """A function is called on first use, since labels cost more than their numbers."""
        array = values.view(cls)
        array._labels = labels if callable(labels) else lambda: labels
        return array

    @cached_property
    def labels(self) -> Labels:
        return self._labels()

    def in_order_of_rows(self) -> Self:
        """A matrix with the same labels on both sides gets its columns in the rows' order."""
        if self.shape[1:] == self.shape[:1] and self.labels.index and self.labels.columns:
            rows, columns = self.labels.index, [folded(str(x)) for x in self.labels.columns]
            if sorted(wanted := [folded(str(row)) for row in rows]) == sorted(set(columns)):
                values = np.asarray(self)[:, list(map(columns.index, wanted))]
                return self.of(values, Labels(rows, tuple(map(str, rows))))
        return self

    def __array_wrap__(self, array: Any, context: Any = None, scalar: bool = False, /) -> Any:
        return np.asarray(array)[()] if scalar else np.asarray(array)

    def __copy__(self) -> Self:
        return self.of(np.array(self), self.labels)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of, (np.asarray(self), self.labels)
