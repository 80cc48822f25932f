"""Design matrices from formulas such as "y ~ x + C(group)", which can run no code."""

import ast
import re
import warnings
from collections.abc import Mapping
from typing import Any, NoReturn, Self

import attrs
import numpy as np

import leastfav as lf
from leastfav import toolkit
from leastfav_models.regressors import as_rows, blanks, read_columns

FUNCTIONS = (
    *("C", "I", "Q", "Treatment", "Sum", "Helmert", "Diff", "Poly", "bs", "cc", "cr", "cs", "poly"),
    *("center", "scale", "standardize", "log", "log2", "log10", "exp", "exp2", "exp10"),
)
"""Those of formulaic that a formula may call, beside NumPy's elementwise ones."""
_CONTRASTS = ("treatment", "sum", "helmert", "diff", "poly", "SAS")
_SYNTAX = (
    *(ast.Expression, ast.BinOp, ast.UnaryOp, ast.Compare, ast.Call, ast.keyword, ast.Constant),
    *(ast.List, ast.Tuple, ast.operator, ast.unaryop, ast.cmpop, ast.Load, ast.Name, ast.Attribute),
)


@attrs.frozen(eq=False)
class FormulaSide:
    """One side of a formula, with the levels and knots that it learnt from the data."""

    spec: Any
    columns: tuple[str, ...]
    """Those of the data that it reads."""
    grouping: tuple[str, ...]
    """Those that it reads as categories, through C."""
    functions: Mapping[str, Any]

    @classmethod
    def sides(cls, text: Any, data: Any, functions: Mapping[str, Any]) -> tuple[Self | None, Self]:
        """The response, if ``text`` has one, and the regressors."""
        import formulaic

        if not isinstance(text, str):
            raise lf.InputError(f'formula must be text, such as "y ~ x", but it is {text!r}.')
        names = column_names(data, "data")
        left = re.findall(r"`([^`]*)`|([\w.]+)", text.rpartition("~")[0])
        others = (f"`{name}`" for name in names if not any(name in pair for pair in left))
        text = re.sub(r"(?<=[~+( ])\.(?=[-+) ]|$)", lambda _: f"({' + '.join(others)})", text)
        try:
            parsed: Any = formulaic.Formula(text)
        except Exception as error:  # its parser lets Python's own errors through
            raise lf.InputError(f"formula could not be read: {error}") from error

        def side(terms: Any) -> Any:
            if not isinstance(terms, formulaic.SimpleFormula):
                raise lf.InputError("formula must have one part on each side of ~, and no |.")
            reads = {f.expr: _columns(f, names, functions) for term in terms for f in term.factors}
            used = dict.fromkeys(name for factor in reads.values() for name in factor)
            grouping = (name for text in reads if text.startswith("C(") for name in reads[text])
            return cls(terms, tuple(used), tuple(grouping), functions)

        if "~" not in text or not hasattr(parsed, "lhs"):
            return None, side(parsed)
        absent = (
            len(parsed.lhs) == 1 and str(parsed.lhs).isidentifier() and str(parsed.lhs) not in names
        )
        return None if absent else side(parsed.lhs), side(parsed.rhs)

    def matrix(self, data: Any, name: str) -> tuple[lf.Array, Self]:
        """Its columns for ``data``, NaN in each row that has a blank, and what it has learnt."""
        import formulaic
        import pandas as pd

        names = column_names(data := as_rows(data), name)
        for column in self.columns:
            if column not in names:
                raise toolkit.unknown_name(f"column of {name}:", column, map(str, names))
        columns = read_columns(data, self.columns or names[:1], name)
        complete = np.ones(max(map(np.size, columns.values())), dtype=bool)
        frame = pd.DataFrame(index=range(len(complete)))
        for column in self.columns:
            complete &= ~blanks(columns[column])
            own = data[column]
            frame[column] = own.array if _is_categorical(own) else columns[column]
        frame = frame[complete].copy()
        for column, values in frame.items():
            if _is_categorical(values):
                frame[column] = values.cat.remove_unused_categories()
            elif column in self.grouping and values.dtype == float and not (values % 1).any():
                frame[column] = values.astype(int)  # so that the level 2 is not called 2.0
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
                found = self.spec.get_model_matrix(
                    frame, context=dict(self.functions), na_action="ignore"
                )
        except Exception as error:
            raise lf.InputError(f"formula could not be applied to {name}: {error}") from error
        matrix = np.full((len(complete), found.shape[1]), np.nan)
        matrix[complete] = lf.checks.as_floats(found.to_numpy(), "The terms of formula")
        if (bad := complete[:, None] & ~np.isfinite(matrix)).any():
            row, place = np.argwhere(bad)[0]
            raise lf.InputError(
                f"The term {found.columns[place]} is {matrix[row, place]} in row {row} of {name}. "
                "Correct the row, or make it blank."
            )
        return matrix, attrs.evolve(self, spec=found.model_spec)


def column_names(data: Any, name: str) -> tuple[Any, ...]:
    names = tuple(data) if isinstance(data, Mapping) else lf.checks.labels_of(data).columns
    if not names:
        raise lf.InputError(
            f"{name} must be a data frame, or a dictionary of columns, but it is a "
            f"{type(data).__name__} without them."
        )
    return tuple(names)


def _is_categorical(column: Any) -> bool:
    return str(getattr(column, "dtype", "")) == "category"


def _columns(factor: Any, names: tuple[Any, ...], functions: Mapping[str, Any]) -> list[str]:
    """The columns that a factor reads. formulaic evaluates it, so all but arithmetic is refused."""
    text, method = factor.expr, factor.eval_method.value

    def known(name: str) -> str:
        if name not in names:
            raise toolkit.unknown_name("column in formula:", name, map(str, names))
        return name

    def refuse() -> NoReturn:
        raise lf.InputError(
            f"formula may hold only columns, numbers, arithmetic, NumPy's elementwise functions "
            f"and {', '.join(FUNCTIONS)}, but it has {text!r}. Compute a column for it, or pass a "
            "function in functions."
        )

    if method != "python":
        return [known(text)] if method == "lookup" else []
    quoted = re.findall("`([^`]*)`", text)
    if any(re.search(r"""['"\\#\n]""", name) for name in quoted):
        refuse()
    try:
        tree = ast.parse(re.sub("`[^`]*`", " _quoted ", text).strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError):
        refuse()
    used, modules = list(map(known, quoted)), set()
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(ast.Name("np") as module, name) if isinstance(
                vars(np).get(name), np.ufunc
            ):
                modules.add(module)
            case ast.Attribute(ast.Name("contr") as module, name) if name in _CONTRASTS:
                modules.add(module)
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                used.append(known(name))
            case ast.Name(name) if name in names:
                used.append(name)
            case ast.Name(name) if not (
                node in modules or name in (*FUNCTIONS, *functions, "_quoted")
            ):
                if any(isinstance(call, ast.Call) and call.func is node for call in ast.walk(tree)):
                    refuse()
                known(name)
            case ast.BinOp(
                op=ast.Pow() | ast.LShift(), right=ast.BinOp(op=ast.Pow() | ast.LShift())
            ):
                refuse()  # a tower of powers would never end
            case _ if isinstance(node, ast.Attribute) or not isinstance(node, _SYNTAX):
                refuse()
    return used
