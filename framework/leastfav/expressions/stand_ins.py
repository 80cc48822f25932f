"""Stand-ins for parameters, which record in a graph what NumPy is asked to do with them.

Each carries the value that it has at one example, which gives it its shape and type. The value
never reaches the user's code: a branch or a conversion is refused, and the refusal is remembered,
so that code which catches it is not taken to have been traced.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from leastfav.expressions.graph import JOIN, REDUCE, TAKE, Node, UntraceableError

MAX_NODES = 100_000


class Recording:
    """The state of one call with stand-ins."""

    def __init__(self, max_nodes: int) -> None:
        self.nodes_left, self.open = max_nodes, True
        self.is_final = max_nodes >= MAX_NODES
        """Whether the graph is to stand for the function at points where it is never called."""
        self.refusal: str | None = None

    def refuse(self, what: str) -> NoReturn:
        self.refusal = self.refusal or what
        raise UntraceableError(what)

    def add(self, op: Any, args: Any, value: Any, detail: Any = None) -> "StandIn":
        self.nodes_left -= 1
        if self.nodes_left < 0:
            self.refuse("the function takes too many operations")
        if self.is_final and set(np.geterr().values()) != {"ignore"}:
            self.refuse("the function watches for floating-point errors")
        node = Node(op, args, value, detail)
        return (_ArrayStandIn if value.shape else StandIn)(self, node, value)

    def read(self, given: Any) -> tuple[Any, Any]:
        """An operand as a node or a constant, and its value."""
        if isinstance(given, StandIn):
            if given.recording is self:
                return given.node, given.value
            if given.recording.open:
                given.recording.refuse("the function is traced inside another traced function")
            given = given.value
        if type(given) in (float, int, np.float64):
            return given, given
        if isinstance(given, (list, tuple)) and any(map(_holds_stand_ins, given)):
            return self.read(self.rearrange(np.stack, given))
        array = np.asarray(given)
        if array.dtype == object:
            if not any(isinstance(entry, StandIn) for entry in array.flat):
                self.refuse("the function computes with objects that are not numbers")
            return self.read(take(self.join(list(array.flat)), _positions(array)))
        array = array.copy() if array.flags.writeable else array  # the caller may reuse it
        return array, array

    def apply(self, function: Callable[..., Any], *operands: Any) -> "StandIn":
        """Record an elementwise function."""
        args, values = [], []
        for operand in operands:
            arg, value = self.read(operand)
            args.append(arg)
            values.append(value)
        return self.add(function, args, function(*values))

    def join(self, operands: Any) -> "StandIn":
        args, values = zip(*map(self.read, operands), strict=True)
        return self.add(JOIN, args, np.concatenate(values, axis=None))

    def rearrange(self, function: Any, operands: Any, *args: Any, **options: Any) -> "StandIn":
        """Record a function that only moves the entries of a sequence of arrays."""
        parts, values = zip(*map(self.read, operands), strict=True)
        positions, count = [], 0
        for value in map(np.asarray, values):
            positions.append(count + _positions(value))
            count += value.size
        joined = self.add(JOIN, parts, np.concatenate(values, axis=None))
        return take(joined, function(positions, *args, **options))


def _refusing(name: str, what: str) -> Any:
    def method(self: "StandIn", *args: Any) -> Any:
        if self.recording.open:
            self.recording.refuse(what)
        return getattr(self.value, name)(*args)  # the function kept it, and has met it again

    return method


def _operators(ufunc: np.ufunc) -> tuple[Any, Any]:
    def forward(a: Any, b: Any) -> Any:
        return a.recording.apply(ufunc, a, b) if a.recording.open else ufunc(a.value, b)

    def reflected(b: Any, a: Any) -> Any:
        return b.recording.apply(ufunc, a, b) if b.recording.open else ufunc(a, b.value)

    return forward, reflected


class StandIn(NDArrayOperatorsMixin):
    """A number that depends on the parameters."""

    __slots__ = ("node", "recording", "shared", "value")
    __pandas_priority__ = 5000

    def __init__(self, recording: Recording, node: Node, value: Any) -> None:
        self.recording, self.node, self.value = recording, node, value
        self.shared = False
        """Whether, as a real array, it might share memory with another."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Code that tests its argument's type takes the branch that it takes for real values."""
        return type(self.value)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        recording = self.recording
        if not options and method == "__call__" and recording.open and ufunc in _COMMON:
            return recording.apply(ufunc, *operands)
        (out,) = options.pop("out", (None,))[:1]
        if not recording.open:
            return getattr(ufunc, method)(*map(_value, operands), **options)
        if method == "reduce":
            return _reduce(ufunc, *operands, **{"axis": 0, **options})
        if method != "__call__" or options or ufunc.nout != 1:
            recording.refuse(f"the function uses {ufunc.__name__} in a way that is not elementwise")
        if ufunc is np.matmul:
            result = _dot(*operands)
        elif ufunc.signature:
            recording.refuse(f"the function uses {ufunc.__name__}")
        else:
            result = recording.apply(ufunc, *operands)
        if type(out) is _ArrayStandIn:
            out[...] = result
            return out
        if out is not None and out is not operands[0]:
            recording.refuse("the function writes into an array of numbers")
        return result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not self.recording.open:
            return function(*map(_value, args), **kwargs)
        try:
            if function in _ELEMENTWISE and len(args) == _ELEMENTWISE[function] and not kwargs:
                return self.recording.apply(function, *args)
            if function in _JOINS:
                return self.recording.rearrange(function, *args, **kwargs)
            if function in _MOVES:
                return _moved(args[0], lambda places: function(places, *args[1:], **kwargs))
            if function in _ABOUT_SHAPE:
                return function(args[0].value, *args[1:], **kwargs)
            return _ROUTINES[function](*args, **kwargs)
        except (AttributeError, KeyError, TypeError):
            self.recording.refuse(f"the function uses numpy.{function.__name__}")

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "ndim", "size", "dtype"):
            return getattr(self.value, name)
        if name == "T":
            return np.transpose(self)
        if name in _METHODS or isinstance(vars(np).get(name), np.ufunc):
            return functools.partial(getattr(np, name), self)  # as arrays of objects call them
        if not name.startswith("__") and hasattr(self.value, name):
            self.recording.refuse(f"the function uses .{name}")
        raise AttributeError(name)

    def reshape(self, *shape: Any) -> Any:
        return _moved(self, lambda places: places.reshape(*shape))

    def astype(self, dtype: Any) -> Any:
        if np.dtype(dtype) != float and self.dtype.kind != "b":
            self.recording.refuse("the function converts a parameter to another type")
        return self * np.ones((), dtype)

    # The mixin's operators would go through NumPy's dispatch, which takes longer than they do.
    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __bool__ = _refusing("__bool__", "the function branches on a parameter; use numpy.where")
    __float__ = _refusing(
        "__float__", "the function converts a parameter to a float, as `math` does"
    )
    __int__ = _refusing("__int__", "the function converts a parameter to an integer")
    __round__ = _refusing("__round__", "the function rounds a parameter")
    __hash__ = _refusing("__hash__", "the function uses a parameter as a key")
    __str__ = _refusing("__str__", "the function turns a parameter into text")
    __repr__ = _refusing("__repr__", "the function turns a parameter into text")
    __format__ = _refusing("__format__", "the function turns a parameter into text")
    __reduce_ex__ = _refusing("__reduce_ex__", "the function copies or pickles a parameter")


class _ArrayStandIn(StandIn):
    """Only arrays have a length, or NumPy would take a number for a sequence."""

    __slots__ = ()

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[StandIn]:
        self.shared |= self.ndim > 1
        return (take(self, row, shared=self.ndim > 1) for row in _positions(self.value))

    def __getitem__(self, key: Any) -> StandIn:
        return _moved(self, lambda places: places[self._checked(key)])

    def __setitem__(self, key: Any, entries: Any) -> None:
        if self.shared:
            self.recording.refuse("the function changes an array of which it has taken a view")
        positions = _positions(self.value)
        joined = self.recording.join([self, entries])
        new = _positions(np.asarray(self.recording.read(entries)[1]))
        positions[self._checked(key)] = positions.size + new
        same = key is ... and isinstance(entries, StandIn) and entries.shape == self.shape
        changed = entries if same else take(joined, positions)
        if changed.dtype != self.dtype:
            self.recording.refuse("the function changes the type of an array's entries")
        self.node, self.value = changed.node, changed.value

    def _checked(self, key: Any) -> Any:
        if _holds_stand_ins(key):
            self.recording.refuse("the function indexes by a parameter; use numpy.where")
        return key


class _Data(np.ndarray):
    """Numbers whose product with a list of stand-ins is one stand-in, not an array of objects."""

    def __matmul__(self, other: Any) -> Any:
        return np.matmul(np.asarray(self), as_entries(other))

    def __rmatmul__(self, other: Any) -> Any:
        return np.matmul(as_entries(other), np.asarray(self))

    def dot(self, other: Any) -> Any:  # type: ignore[override]
        return np.dot(np.asarray(self), as_entries(other))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.dot:
            return np.dot(*map(as_entries, args), **kwargs)
        return super().__array_function__(function, types, args, kwargs)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.view(np.ndarray)[()] if return_scalar else array.view(_Data)


def beside(data: Any, values: Iterable[Any]) -> Any:
    """``data``, as a function should get it together with ``values``, which may be stand-ins."""
    traced = np.ndim(data) == 2 and any(isinstance(value, StandIn) for value in values)
    return data.view(_Data) if traced else data


def as_entries(given: Any) -> Any:
    """A function's result as one stand-in if it holds any, and else as an array."""
    if isinstance(given, StandIn):
        return given
    if isinstance(given, list | tuple) and _holds_stand_ins(given):
        return np.stack([as_entries(entry) for entry in given])
    array = np.asarray(given)
    found = (x for x in array.flat if isinstance(x, StandIn)) if array.dtype == object else ()
    return next((_as_operand(entry.recording, array) for entry in found), array)


def take(source: StandIn, positions: Any, *, shared: bool = False) -> StandIn:
    positions = np.asarray(positions)
    taken = source.recording.add(TAKE, (source.node,), np.ravel(source.value)[positions], positions)
    taken.shared = shared
    return taken


def _moved(source: StandIn, move: Callable[[Any], Any]) -> StandIn:
    """What ``move``, which only picks and arranges entries, makes of an array."""
    after = move(before := _positions(source.value))
    is_view = bool(np.may_share_memory(before, after))
    source.shared |= is_view
    return take(source, after, shared=is_view)


def _positions(value: Any) -> Any:
    return np.arange(value.size).reshape(value.shape)


def _value(given: Any) -> Any:
    return given.value if isinstance(given, StandIn) else given


def _holds_stand_ins(given: Any) -> bool:
    if isinstance(given, StandIn):
        return True
    return isinstance(given, list | tuple) and any(map(_holds_stand_ins, given))


def _reduce(ufunc: Any, a: StandIn, axis: Any = None, keepdims: bool = False, **rest: Any) -> Any:
    if any(option is not None for option in rest.values()):
        a.recording.refuse(f"the function passes {', '.join(rest)} to a reduction")
    value = ufunc.reduce(a.value, axis=axis, keepdims=keepdims)
    if a.ndim != 1 or keepdims:
        axes = range(a.ndim) if axis is None else np.atleast_1d(axis).tolist()
        moved = np.moveaxis(_positions(a.value), axes, range(-len(axes), 0))
        a = take(a, moved.reshape(*value.shape, -1))
    return a.recording.add(REDUCE, (a.node,), value, ufunc)


def _mean(a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    total = _reduce(np.add, a, axis, keepdims)
    return total / (a.size // total.size)


def _variance(a: Any, *, ddof: int = 0) -> Any:
    return np.sum((a - _mean(a)) ** 2) / (a.size - ddof)


def _dot(a: Any, b: Any) -> Any:
    recording = (a if isinstance(a, StandIn) else b).recording
    a, b = (_as_operand(recording, factor) for factor in (a, b))
    if not (1 <= a.ndim <= 2 and 1 <= b.ndim <= 2) or a.shape[-1] != b.shape[0]:
        recording.refuse("the function multiplies arrays that are not matching vectors or matrices")
    if b.ndim == 2:
        a, b = _as_operand(recording, a)[..., None, :], b.T
    return _reduce(np.add, recording.apply(np.multiply, a, b), -1)


def _as_operand(recording: Recording, given: Any) -> Any:
    """A private copy, of which views do no harm."""
    node, value = recording.read(given)
    kind = _ArrayStandIn if np.ndim(value) else StandIn
    return kind(recording, node, value) if type(node) is Node else np.asarray(value)


def _copy(a: StandIn) -> Any:
    return _as_operand(a.recording, a)


def _polyval(coefficients: Any, x: Any) -> Any:
    return functools.reduce(lambda total, c: total * x + c, coefficients, np.zeros(np.shape(x)))


def _select(conditions: Any, choices: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = np.where(condition, choice, default)
    return default


_COMMON = {np.add, np.subtract, np.multiply, np.divide, np.power, np.negative, np.exp, np.log}
_ELEMENTWISE: dict[Any, int] = {np.where: 3, np.clip: 3, np.sinc: 1}
_JOINS = {np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack}
_MOVES = {
    *(np.reshape, np.ravel, np.transpose, np.squeeze, np.atleast_1d, np.atleast_2d, np.take),
    *(np.broadcast_to, np.expand_dims, np.flip, np.roll, np.tile, np.repeat),
}
_ABOUT_SHAPE = {np.shape, np.ndim, np.size, np.zeros_like, np.ones_like}
_ROUTINES: dict[Any, Callable[..., Any]] = {
    np.sum: functools.partial(_reduce, np.add),
    np.prod: functools.partial(_reduce, np.multiply),
    np.max: functools.partial(_reduce, np.maximum),
    np.min: functools.partial(_reduce, np.minimum),
    np.all: functools.partial(_reduce, np.logical_and),
    np.any: functools.partial(_reduce, np.logical_or),
    np.mean: _mean,
    np.var: _variance,
    np.std: lambda a, *, ddof=0: np.sqrt(_variance(a, ddof=ddof)),
    np.linalg.norm: lambda a: np.sqrt(np.sum(np.abs(a) ** 2)),
    np.dot: _dot,
    np.outer: lambda a, b: np.reshape(a, (-1, 1)) * np.ravel(b),
    np.diff: lambda a: _copy(a)[..., 1:] - _copy(a)[..., :-1],
    np.copy: _copy,
    np.real: lambda a: a.recording.apply(lambda z: np.real(z).copy(), a),
    np.imag: lambda a: a.recording.apply(lambda z: np.imag(z).copy(), a),
    np.polyval: _polyval,
    np.select: _select,
}
_METHODS = {function.__name__ for function in (*_ROUTINES, *_MOVES, np.clip)}
