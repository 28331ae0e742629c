"""The part of Cython that the hot loops use. Under its own annotations, a decorated function loses its type."""

import builtins
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, overload

_T = TypeVar("_T")

bint: TypeAlias = bool
double: TypeAlias = float
int: TypeAlias = builtins.int
longlong: TypeAlias = builtins.int
Py_UCS4: TypeAlias = str
Py_ssize_t: TypeAlias = builtins.int
uchar: TypeAlias = builtins.int
uint: TypeAlias = builtins.int
ulonglong: TypeAlias = builtins.int
ushort: TypeAlias = builtins.int

compiled: bool
const: Any

def cclass(decorated: _T) -> _T: ...
def cfunc(decorated: _T) -> _T: ...
def inline(decorated: _T) -> _T: ...
def exceptval(*, check: bool) -> Callable[[_T], _T]: ...
def locals(**types: Any) -> Callable[[_T], _T]: ...
@overload
def declare(kind: Any, value: _T) -> _T: ...
@overload
def declare(kind: Any) -> Any: ...
def typedef(kind: Any) -> Any: ...
