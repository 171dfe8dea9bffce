"""Records in flat memory, which compiled code and Python read under the same names.

Sizes are fixed, so every offset is a constant of the compiled code.
"""

import inspect
import math
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Self, get_args

import numpy as np
from numpy.typing import NDArray

from torquewatch.records import Array

MAX_JOINTS = 12
NO_JOINT = -1

# An array's shape follows its type. Only the first `Arm.n` joints are in use.
PerJoint = Annotated[Array, MAX_JOINTS]
FlagPerJoint = Annotated[NDArray[np.int64], MAX_JOINTS]
VectorPerJoint = Annotated[Array, MAX_JOINTS, 3]
Triple = Annotated[Array, 3]


class Record:
    """A subclass's annotations are its fields. Each number takes one word of eight bytes.

    An instance is a view of the memory that it is given, or of new zeros.
    """

    dtype: ClassVar[np.dtype[Any]]
    _arrays: ClassVar[list[tuple[str, Any, np.dtype[Any], list[int], slice]]]

    def __init_subclass__(cls) -> None:
        fields, cls._arrays, word = [], [], 0
        for name, hint in inspect.get_annotations(cls).items():
            kind, *shape = get_args(hint) or [hint]
            element = _element(kind)
            size = element.itemsize // 8 * math.prod(shape)
            if kind in (float, int, bool):
                setattr(cls, name, _number(kind, word))
            else:
                cls._arrays.append((name, kind, element, shape, slice(word, word + size)))
            fields.append((name, element, tuple(shape)))
            word += size
        cls.dtype = np.dtype(fields)

    def __init__(self, memory: Array | None = None) -> None:
        self.memory = np.zeros(self.dtype.itemsize // 8) if memory is None else memory
        self._floats: Any = self.memory.data
        self._integers = self._floats.cast("B").cast("q")
        for name, kind, element, shape, words in self._arrays:
            part = self.memory[words]
            if not shape:
                setattr(self, name, kind(part))
            elif element.names:
                setattr(self, name, list(map(get_args(kind)[0], part.reshape(*shape, -1))))
            else:
                setattr(self, name, part.view(element).reshape(shape))

    def copy(self) -> Self:
        return type(self)(self.memory.copy())


def fields_of(dtype: np.dtype[Any], word: int = 0) -> Iterator[tuple[str, int, np.dtype[Any]]]:
    """Yield the dotted name, first word and type of each field, in nested records too."""
    for name, (kind, offset, *_) in (dtype.fields or {}).items():
        if kind.names:
            for inner, first, leaf in fields_of(kind, word + offset // 8):
                yield f"{name}.{inner}", first, leaf
        else:
            yield name, word + offset // 8, kind


def _element(kind: Any) -> np.dtype[Any]:
    if kind in (int, bool, NDArray[np.int64]):
        return np.dtype(np.int64)
    if kind in (float, Array):
        return np.dtype(np.float64)
    record: type[Record] = (get_args(kind) or [kind])[0]
    return record.dtype


def _number(kind: type, word: int) -> property:
    def write(record: Record, value: float) -> None:
        (record._floats if kind is float else record._integers)[word] = kind(value)

    if kind is float:
        return property(lambda record: record._floats[word], write)
    if kind is bool:
        return property(lambda record: record._integers[word] != 0, write)
    return property(lambda record: record._integers[word], write)
