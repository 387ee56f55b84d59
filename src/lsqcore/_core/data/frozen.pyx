"""The arrays of immutable objects. A fit has dozens, so this is compiled."""

cimport numpy as cnp

cnp.import_array()


cpdef read_only(value):
    """An array that cannot be written to, or the plain number in a 0-d one."""
    if not cnp.PyArray_Check(value):
        return value.item() if cnp.PyArray_CheckScalar(value) else value
    if cnp.PyArray_NDIM(value) == 0:
        return value.item()
    if cnp.PyArray_ISWRITEABLE(value):
        value = value.view()
        cnp.PyArray_CLEARFLAGS(value, cnp.NPY_ARRAY_WRITEABLE)
    return value


def all_read_only(dict values not None):
    return {name: read_only(value) for name, value in values.items()}
