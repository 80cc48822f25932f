"""The CSV files behind a problem file: each read once, spelt alike, and cut into groups."""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from leastfav.checks import Labels, Names
from leastfav.inputs.errors import InputError
from leastfav.problems.reader.arrays import LabelledArray
from leastfav.problems.reader.numerals import MISSING, folded
from leastfav.problems.reader.rows import ends
from leastfav.problems.reader.tables import read_csv
from leastfav.problems.reader.times import time_unit, times_among

COLUMN_KEYS = ("column", "columns")
_MAX_RESPELT = 20_000  # more labels than any matrix has rows


@attrs.define
class Sources:
    folder: Path
    """Where relative paths start."""
    data: Mapping[str, Any]
    """The settings of [data], whose file is read wherever no other is named."""
    rows: NDArray[np.intp] | None = None
    """Those of that file which belong to this group."""
    _read: dict[str, LabelledArray] = attrs.Factory(dict)
    _spellings: dict[str, str] = attrs.Factory(dict)
    columns_read: bool = attrs.field(default=False, init=False)
    """Whether anything but the sample has come from that file."""

    def sample(self) -> LabelledArray:
        """The array that [data] describes, less the column that groups its rows."""
        settings = self._on_data(self._anchor())
        if "by" in self.data and not self._anchor():
            settings["columns"] = self._other_numbers(settings)
        sample = self._own_rows(whole := self._array(settings))
        if self.rows is not None and whole.labels.times:  # each group has its own order in time
            titles = [x for x, is_text in whole.titles.items() if x and (is_text or time_unit(x))]
            own = ((title, [*map(str, ends(self._labels_in(title)))]) for title in titles)
            sample.labels = attrs.evolve(sample.labels, times=times_among(own))
        return sample

    def array(self, given: Mapping[str, Any]) -> LabelledArray:
        """The array that a table of `read_csv`'s settings describes."""
        if "file" in given and given["file"] != self.data.get("file"):
            return self._array(given)
        self.columns_read = True
        return self._own_rows(self._array(given if "file" in given else self._on_data(given)))

    def frame(self, settings: Iterable[Any]) -> dict[str, Any]:
        """The columns of [data], of numbers or of text, that some of ``settings`` mention."""
        text = " ".join(setting for setting in settings if isinstance(setting, str))
        words = {folded(word): word for word in re.findall(r"(?<=`)[^`]+(?=`)|[\w.]+", text)}
        frame: dict[str, Any] = {}
        for title, is_text in self._array(self._on_data(self._anchor())).titles.items():
            if title and (name := words.get(folded(title), "." in words and title)):
                if is_text:
                    frame[name] = [None if x in MISSING else x for x in self._labels_in(title)]
                else:
                    frame[name] = np.asarray(self.array({"column": title}))
        self.columns_read = True
        return frame

    def groups(self) -> dict[Hashable, "Sources"]:
        """The sources of each group, in the order in which the groups first appear."""
        if isinstance(by := self.data["by"], bool) or not isinstance(by, str | int):
            raise InputError(f"by must be one column's name or position, but it is {by!r}.")
        rows: dict[Hashable, list[int]] = {}
        for row, key in enumerate(self._labels_in(by)):
            rows.setdefault(key, []).append(row)
        return {key: attrs.evolve(self, rows=np.array(own)) for key, own in rows.items()}

    def spell_as(self, names: Iterable[str]) -> None:
        """Labels in files that differ from these only in letter case are spelt like them."""
        self._spellings.update({folded(name): name for name in names})
        self._spellings.update({f"={name}": name for name in names})

    def _anchor(self) -> dict[str, Any]:
        """The sample's own columns, which every reading of its file can ask for."""
        return {key: self.data[key] for key in COLUMN_KEYS if key in self.data}

    def _labels_in(self, column: str | int) -> Sequence[Hashable]:
        """The cells of a column, in this group's rows."""
        cells = self._array(self._on_data(self._anchor() | {"index": column})).labels.index or ()
        return cells if self.rows is None else [cells[row] for row in self.rows]

    def _other_numbers(self, settings: Mapping[str, Any]) -> Any:
        every = self._array({**settings, "index": self.data["by"]}).labels.columns
        if every is None:
            raise InputError("The file has no header, so by needs column too. Give its position.")
        index = folded(str(settings.get("index")))
        names = [name for name in every if folded(str(name)) != index]
        return names[0] if len(names) == 1 else names

    def _on_data(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {key: x for key, x in self.data.items() if key not in (*COLUMN_KEYS, "by")} | {
            **given
        }

    def _array(self, given: Mapping[str, Any]) -> LabelledArray:
        if (key := repr(sorted(given.items()))) not in self._read:
            settings = dict(given)
            if "column" in settings and "columns" not in settings:
                settings["columns"] = settings.pop("column")
            if not isinstance(file := settings.pop("file", None), str | Path):
                raise InputError(f'file must be a path, as in file = "data.csv", not {file!r}.')
            array = read_csv(self.folder / file, **settings)
            index, columns = map(self._respelt, (array.labels.index, array.labels.columns))
            array.labels = Labels(index, columns, array.labels.times)
            self._read[key] = array
        return self._read[key]

    def _respelt(self, labels: Names) -> Names:
        if not labels or len(labels) > _MAX_RESPELT:
            return labels
        spelt = tuple(
            self._spellings.get(f"={x}") or self._spellings.setdefault(folded(x), x)
            if isinstance(x, str)
            else x
            for x in labels
        )
        return spelt if len(set(spelt)) == len(set(labels)) else labels

    def _own_rows(self, array: LabelledArray) -> LabelledArray:
        if self.rows is None:
            return array
        index = array.labels.index and tuple(array.labels.index[row] for row in self.rows)
        index = index if len(set(index or ())) > 1 else None  # the group's name labels no row
        return array.of(np.asarray(array)[self.rows], Labels(index, array.labels.columns))
