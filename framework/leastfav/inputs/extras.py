"""Optional dependencies."""

from importlib import import_module
from types import ModuleType

from leastfav.inputs.errors import UnavailableError


def import_extra(module: str, extra: str) -> ModuleType:
    """Import ``module``, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise UnavailableError(
            f"This needs {module}, which could not be imported ({error}). "
            f'In your clone of leastfav, run: pip install ".[{extra}]"'
        ) from error
