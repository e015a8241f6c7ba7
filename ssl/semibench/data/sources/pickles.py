"""Reading a pickle of plain values and NumPy arrays, without letting it call anything."""

import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from semibench.common.errors import UserError


class _Type:
    """Stands in for `numpy.dtype`, whose own state can make any bytes pass for an object."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch("[biuf][1248]", code):
            raise pickle.UnpicklingError(f"it holds an array of type {code}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for `numpy.ndarray`; `np.asarray` gives the real one."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        *_, shape, kind, column_major, data = state
        self._values = _from_buffer(data, kind, shape, "F" if column_major else "C")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._values, dtype, copy=copy)


def _bytes(data: str | bytes, _encoding: str = "latin1") -> bytes:
    return data.encode("latin1") if isinstance(data, str) else data


def _from_buffer(data: str | bytes, kind: _Type, shape: Any, order: Any) -> NDArray[Any]:
    return np.frombuffer(_bytes(data), kind.dtype).reshape(shape, order=order)


STAND_INS = {
    "numpy.dtype": _Type,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda kind, data: _from_buffer(data, kind, (), "C").item(),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": _bytes,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = STAND_INS.get(f"{module.replace('._core', '.core')}.{name}")
        if stand_in is None:
            raise pickle.UnpicklingError(f"it would call {module}.{name}")
        return stand_in


def read_pickle(file: Path) -> Any:
    with file.open("rb") as stream:
        try:
            # Python 2 wrote text and bytes alike, and this encoding keeps every byte.
            return _Unpickler(stream, encoding="latin1").load()
        except (pickle.UnpicklingError, EOFError, ValueError, TypeError) as error:
            raise UserError(f"{file} is not a pickle of plain data: {error}") from None
