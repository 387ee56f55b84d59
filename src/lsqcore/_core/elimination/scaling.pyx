"""Row and column scales that make pivoting independent of units.

Dividing by row and column maxima is not enough when a matrix has zeros. The scales that are
enough are the dual solution of an assignment problem: pick one entry in each row and column so
that their product is largest. This is the Hungarian method, on the entries' exponents.
"""

from libc.math cimport INFINITY

from lsqcore._core.runtime.machine cimport interrupted


cdef struct Assignment:
    Py_ssize_t n, ld
    const double* cost  # minus the exponent, and infinite for a zero
    int* rows  # cost[i, j] >= rows[i] + columns[j], with equality where assigned
    int* columns
    double* distance  # of each column from the row that is being assigned
    Py_ssize_t* owner  # the row assigned to each column, or -1
    Py_ssize_t* previous  # the column before each on its shortest path, or -1
    Py_ssize_t* queue  # columns; those that the search has passed come first


cdef Py_ssize_t assign(Assignment* s, Py_ssize_t start) noexcept nogil:
    """Give row `start` a column by the cheapest chain of moves. Its search's length, or 0."""
    cdef Py_ssize_t n = s.n, row = start, column = -1, passed = 0, nearest, i, j
    cdef double reached = 0, least, distance
    for j in range(n):
        s.distance[j], s.queue[j] = INFINITY, j
    while row >= 0:
        least, nearest = INFINITY, passed
        for i in range(passed, n):
            j = s.queue[i]
            distance = reached + s.cost[row * s.ld + j] - (s.rows[row] + s.columns[j])
            if distance < s.distance[j]:
                s.distance[j], s.previous[j] = distance, column
            if s.distance[j] < least or (s.distance[j] == least and s.owner[j] < 0):
                least, nearest = s.distance[j], i
                if least == reached and s.owner[j] < 0:
                    break
        if least == INFINITY:
            return 0
        reached, column = least, s.queue[nearest]
        s.queue[nearest], s.queue[passed] = s.queue[passed], column
        passed += 1
        row = s.owner[column]

    s.rows[start] += <int>reached
    for i in range(passed - 1):
        j = s.queue[i]
        s.rows[s.owner[j]] += <int>(reached - s.distance[j])
        s.columns[j] -= <int>(reached - s.distance[j])
    while column >= 0:
        j = s.previous[column]
        s.owner[column] = s.owner[j] if j >= 0 else start
        column = j
    return passed


cdef bint balance(
    double* a, Py_ssize_t ld, Py_ssize_t n, int* rows, int* columns, Py_ssize_t* order,
    double* scratch, Crew crew,
) noexcept nogil:
    cdef Assignment s = Assignment(
        n, ld, a, rows, columns, scratch, order,
        <Py_ssize_t*>(scratch + n), <Py_ssize_t*>(scratch + 2 * n),
    )
    cdef double* column_least = scratch
    cdef double* row
    cdef double least
    cdef Py_ssize_t i, j, length
    for j in range(n):
        column_least[j], s.owner[j] = INFINITY, -1
    for i in range(n):
        row, least = a + i * ld, INFINITY
        for j in range(n):
            row[j] = -exponent_of(row[j]) if row[j] != 0 else INFINITY
            least = min(least, row[j])
        if least == INFINITY:
            return False
        rows[i] = <int>least
        for j in range(n):
            column_least[j] = min(column_least[j], row[j] - least)
    for j in range(n):
        if column_least[j] == INFINITY:
            return False
        columns[j] = <int>column_least[j]
    for i in range(n):
        length = assign(&s, i)
        if length == 0 or interrupted(crew.watch, crew.thread, <double>length * n):
            return False
    return True
