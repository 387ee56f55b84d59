# Which rows each window has. Places count the rows by group, and within a group by time.

from lsqcore._core.batch.members cimport Range


cdef struct Track:
    const Py_ssize_t* index  # the table's row at each place, or NULL if that is the place itself
    const Py_ssize_t* bounds  # group g has the places bounds[g]..bounds[g + 1]
    Py_ssize_t n_groups, n_places
    Py_ssize_t before, after  # the rows on either side of a window's own
    const Range* ranges  # in place of those two, if not NULL: one for each place
    const long long* ticks  # the time at each place: these, or `times`, or else the place itself
    const double* times


cdef class Spans:
    cdef Track track
    cdef readonly object index, bounds
    cdef readonly Py_ssize_t longest
    cdef object times, ranges


cdef inline Py_ssize_t row_at(const Track* track, Py_ssize_t place) noexcept nogil:
    return place if track.index == NULL else track.index[place]


cdef inline Range span_at(const Track* track, Py_ssize_t group, Py_ssize_t place) noexcept nogil:
    """Neither end ever moves back from one place to the next."""
    if track.ranges != NULL:
        return track.ranges[place]
    return Range(max(place - track.before, track.bounds[group]),
                 min(place + track.after + 1, track.bounds[group + 1]))


cdef inline double elapsed(const Track* track, Py_ssize_t since, Py_ssize_t until) noexcept nogil:
    cdef unsigned long long first, last
    if track.ticks != NULL:  # unsigned, so that no two times overflow
        first, last = track.ticks[since], track.ticks[until]
        return <double>(last - first) if since <= until else -<double>(first - last)
    return until - since if track.times == NULL else track.times[until] - track.times[since]
