"""What a model can store things in, remembered so that a trace can be undone."""

cimport cython
cimport numpy as cnp

import sys
from collections import deque
from functools import partial
from types import (
    BuiltinFunctionType, CellType, CodeType, FunctionType, MemberDescriptorType, MethodType,
    ModuleType,
)

import numpy as np

cnp.import_array()

# A model that reaches more objects than this is sooner fitted by calls than remembered.
cdef Py_ssize_t MOST_HOLDERS = 2000
cdef frozenset ARRAY_LIBRARIES = frozenset(
    "numpy scipy pandas polars pyarrow xarray astropy pint numba matplotlib".split()
)
cdef frozenset LIBRARIES = ARRAY_LIBRARIES | sys.stdlib_module_names | {"lsqcore"}
cdef frozenset INERT = frozenset(
    (float, int, bool, complex, str, bytes, type(None), np.float64, np.ufunc, BuiltinFunctionType)
)
cdef object ABSENT = object()


cdef bint belongs_to(module, frozenset packages) except -1:
    return type(module) is str and (<str>module).partition(".")[0] in packages


cdef tuple names_in(code):
    """The global and attribute names of a function, and of the functions inside it."""
    names = code.co_names
    for constant in <tuple>code.co_consts:
        if type(constant) is CodeType:
            names += names_in(constant)
    return names


@cython.final
cdef class Snapshot:
    """Of the closures, globals, attributes and containers that a function reaches."""

    cdef list containers  # (container, its shallow copy)
    cdef list entries  # (namespace, name, value), where other names are not the model's
    cdef list attributes  # (object, name, value)
    cdef list waiting
    cdef set seen
    cdef readonly bint is_whole

    def __cinit__(self, function):
        self.containers, self.entries, self.attributes = [], [], []
        self.waiting, self.seen = [], set()
        self.reach(function)
        while self.waiting and len(self.seen) < MOST_HOLDERS:
            self.visit(self.waiting.pop())
        self.is_whole = not self.waiting

    cdef int reach(self, value) except -1:
        if type(value) in INERT:
            return 0
        if cnp.PyArray_Check(value) and cnp.PyArray_TYPE(value) != cnp.NPY_OBJECT:
            return 0
        if (address := <size_t><void*>value) not in self.seen:
            self.seen.add(address)
            self.waiting.append(value)
        return 0

    cdef int visit(self, value) except -1:
        kind, parts = type(value), ()
        if kind is FunctionType:
            if not belongs_to(value.__module__, LIBRARIES):
                self.keep_names(value.__globals__, names_in(value.__code__))
                self.reach(value.__dict__)
            parts = (*(value.__closure__ or ()), *(value.__defaults__ or ()), value.__kwdefaults__)
        elif kind is CellType:
            self.keep_attribute(value, "cell_contents")
        elif kind is MethodType:
            parts = value.__self__, value.__func__
        elif isinstance(value, (tuple, partial)):
            parts = value if isinstance(value, tuple) else (value.func, value.args, value.keywords)
        elif isinstance(value, (dict, list, deque)) or kind is np.ndarray:
            copy = dict(value) if isinstance(value, dict) else list(
                value.flat if kind is np.ndarray else value
            )
            self.containers.append((value, copy))
            parts = copy.values() if type(copy) is dict else copy
        elif kind is property:
            parts = value.fget, value.fset
        elif kind is staticmethod or kind is classmethod:
            parts = (value.__func__,)
        elif isinstance(value, type):
            if not belongs_to(value.__module__, LIBRARIES):
                self.containers.append((value, dict(vars(value))))
                parts = (*vars(value).values(), *value.__bases__)
        elif not (kind is ModuleType or belongs_to(kind.__module__, ARRAY_LIBRARIES)):
            self.keep_slots(value)
            parts = kind, value.__dict__ if kind.__dictoffset__ else None
        for part in parts:
            self.reach(part)
        return 0

    cdef int keep_names(self, dict namespace, tuple names) except -1:
        for name in names:
            value = namespace.get(name, ABSENT)
            self.entries.append((namespace, name, value))
            if type(value) is not ModuleType:
                self.reach(None if value is ABSENT else value)
            elif not belongs_to(value.__name__, LIBRARIES):
                if (visit := (id(value), id(names))) not in self.seen:
                    self.seen.add(visit)
                    self.keep_names(vars(value), names)
        return 0

    cdef int keep_attribute(self, holder, str name) except -1:
        try:
            value = getattr(holder, name)
        except (AttributeError, ValueError):  # an empty slot, or an empty cell
            value = ABSENT
        self.attributes.append((holder, name, value))
        return self.reach(value)

    cdef int keep_slots(self, holder) except -1:
        for kind in type(holder).__mro__:
            for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
                if type(slot) is MemberDescriptorType:
                    self.keep_attribute(holder, name)
        return 0

    def restore(self):
        """Puts back whatever has been replaced, and returns whether anything had been."""
        cdef bint changed = False
        for namespace, name, value in self.entries:
            if namespace.get(name, ABSENT) is not value:
                changed, namespace[name] = True, value
                if value is ABSENT:
                    del namespace[name]
        for holder, name, value in self.attributes:
            try:
                is_same = getattr(holder, name) is value
            except (AttributeError, ValueError):
                is_same = value is ABSENT
            if not is_same:
                changed = True
                put_attribute(holder, name, value)
        for container, copy in self.containers:
            changed |= put_back(container, copy)
        return changed


cdef int put_attribute(holder, str name, value) except -1:
    if value is ABSENT:
        delattr(holder, name)
    else:
        setattr(holder, name, value)
    return 0


cdef bint put_back(container, copy) except -1:
    now = vars(container) if isinstance(container, type) else container
    if type(copy) is dict:
        names = [k for k in {**now, **copy} if now.get(k, ABSENT) is not copy.get(k, ABSENT)]
        for name in names:
            if now is not container:
                put_attribute(container, name, copy.get(name, ABSENT))
            elif name in copy:
                container[name] = copy[name]
            else:
                del container[name]
        return bool(names)
    now = container.flat if cnp.PyArray_Check(container) else container
    if list(map(id, now)) == list(map(id, copy)):
        return False
    if cnp.PyArray_Check(container):
        for i, item in enumerate(copy):
            container.flat[i] = item
    else:
        container.clear()
        container.extend(copy)
    return True
