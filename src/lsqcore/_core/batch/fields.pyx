cimport numpy as cnp

import numpy as np

cnp.import_array()


cdef Field field_of(values, tuple batch, tuple own, list owners) except *:
    """For values of shape `own`, or batch + own. `owners` keeps the memory."""
    cdef cnp.ndarray array = cnp.PyArray_FROM_OTF(values, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
    cdef bint shared = array.ndim == len(own)
    cdef Py_ssize_t length, step = not shared
    shape = own if shared else batch + own
    if (<object>array).shape != shape:
        array = np.ascontiguousarray(np.broadcast_to(array, shape))
    owners.append(array)
    for length in own:
        step *= length
    return Field(<double*>cnp.PyArray_DATA(array), step)
