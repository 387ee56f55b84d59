# Arrays of a Solution, as the kernels of many fits read them.

# A value for each member, or with step 0, one for all.
cdef struct Field:
    const double* first
    Py_ssize_t step


cdef Field field_of(values, tuple batch, tuple own, list owners) except *


cdef inline double* of(Field field, Py_ssize_t member) noexcept nogil:
    return <double*>field.first + member * field.step
