"""The part of Cython that the hot loops use. Under its own annotations, a decorated function loses its type."""

import builtins
from collections.abc import Callable
from typing import Any, overload

type bint = bool
type double = float
type int = builtins.int
type longlong = builtins.int
type Py_UCS4 = str
type Py_ssize_t = builtins.int
type uchar = builtins.int
type uint = builtins.int
type ulonglong = builtins.int
type ushort = builtins.int

compiled: bool
const: Any

def cclass[T](decorated: T) -> T: ...
def cfunc[T](decorated: T) -> T: ...
def inline[T](decorated: T) -> T: ...
def exceptval[T](*, check: bool) -> Callable[[T], T]: ...
def locals[T](**types: Any) -> Callable[[T], T]: ...
@overload
def declare[T](kind: Any, value: T) -> T: ...
@overload
def declare(kind: Any) -> Any: ...
def typedef(kind: Any) -> Any: ...
