"""Read a user's file, and say where in it a fault lies."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import webencodings

from leastfav.inputs.errors import InputError, LeastfavError, LimitError, unknown_name

MAX_BYTES = 500_000_000


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put ``place`` before the message of any refusal, which keeps its type and its fields."""
    try:
        yield
    except LeastfavError as error:
        error.args = (f"{place}: {error}",)
        raise


def read_text(path: Path, encoding: str, remedy: str) -> str:
    """The text. A byte-order mark overrides ``encoding``, and ``remedy`` is for a wrong one."""
    try:
        if (size := path.stat().st_size) > MAX_BYTES:
            raise LimitError(f"It has {size:,} bytes; the limit is {MAX_BYTES:,}. Split it.")
        codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
        text, _ = webencodings.decode(path.read_bytes(), codec, "strict")
    except FileNotFoundError:
        rivals = sorted(other.name for other in path.parent.glob(f"*{path.suffix}"))[:20]
        hint = f" {unknown_name('file', path.name, rivals)}" if rivals else ""
        raise InputError(f"There is no such file.{hint}") from None
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"It cannot be read as {encoding} text ({error}). {remedy}") from None
    except OSError as error:
        raise InputError(f"It cannot be read: {error.strerror}.") from None
    if not isinstance(text, str) or "\0" in text:
        raise InputError(f"It is not {encoding} text. {remedy}")
    return text.lstrip("\ufeff").rstrip("\x1a")


def lines_of(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n").split("\n")
