"""Windows within groups, by a number of rows or by a length of time."""

cimport numpy as cnp
from libc.string cimport memset

import numpy as np

cnp.import_array()


cdef const void* start_of(array, dtype) except? NULL:
    if array is None:
        return NULL
    if array.dtype != dtype or not cnp.PyArray_ISCARRAY_RO(array):
        raise TypeError(f"the core needs a contiguous array of {np.dtype(dtype)} here")
    return cnp.PyArray_DATA(array)


cdef class Spans:
    """`index` and `bounds` are those of a Grouping. `times`, if any, has one for each place."""

    def __init__(self, index, bounds, times=None):
        cdef Track* track = &self.track
        memset(track, 0, sizeof(Track))
        self.index, self.bounds, self.times = index, bounds, times
        track.index = <const Py_ssize_t*>start_of(index, np.intp)
        track.bounds = <const Py_ssize_t*>start_of(bounds, np.intp)
        track.n_groups = len(bounds) - 1
        track.n_places = track.bounds[track.n_groups]
        if times is not None and times.dtype.kind == "f":
            track.times = <const double*>start_of(times, np.float64)
        else:
            track.ticks = <const long long*>start_of(times, np.int64)

    def is_in_order(self):
        """Whether the times never go back within a group."""
        cdef const Track* track = &self.track
        cdef Py_ssize_t group, i
        cdef bint goes_back = False
        for group in range(track.n_groups):
            for i in range(track.bounds[group] + 1, track.bounds[group + 1]):
                if track.ticks != NULL:
                    goes_back |= track.ticks[i] < track.ticks[i - 1]
                else:
                    goes_back |= track.times[i] < track.times[i - 1]
        return not goes_back

    def set_rows(self, Py_ssize_t before, Py_ssize_t after):
        """Give each window its own row, and so many on either side."""
        self.track.before, self.track.after = before, after
        self.longest = min(before + after + 1, np.diff(self.bounds).max(initial=0))

    def set_times(self, double before, double after):
        """Give the window at time t the rows in (t - before, t + after]."""
        cdef Track* track = &self.track
        cdef Py_ssize_t group, place, start, stop, end
        self.ranges = np.empty((track.n_places, 2), np.intp)
        cdef Range* ranges = <Range*>cnp.PyArray_DATA(self.ranges)
        track.ranges, self.longest = ranges, 0
        with nogil:
            for group in range(track.n_groups):
                start = stop = track.bounds[group]
                end = track.bounds[group + 1]
                for place in range(track.bounds[group], end):
                    while start < place and elapsed(track, start, place) >= before:
                        start += 1
                    while stop < end and elapsed(track, place, stop) <= after:
                        stop += 1
                    ranges[place] = Range(start, stop)
                    self.longest = max(self.longest, stop - start)

    def at(self, const Py_ssize_t[::1] places not None):
        """The (start, stop) of the window at each of these places."""
        cdef const Py_ssize_t[::1] groups = np.searchsorted(self.bounds, places, "right") - 1
        cdef Py_ssize_t i
        found = np.empty((places.shape[0], 2), np.intp)
        cdef Range* ranges = <Range*>cnp.PyArray_DATA(found)
        for i in range(places.shape[0]):
            if not 0 <= places[i] < self.track.n_places:
                raise IndexError("there is no such place")
            ranges[i] = span_at(&self.track, groups[i], places[i])
        return found

    def ages(self, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t place):
        """How long before `place` each of the places start..stop was."""
        if not (0 <= start <= stop <= self.track.n_places and 0 <= place < self.track.n_places):
            raise IndexError("there is no such place")
        return np.array([elapsed(&self.track, i, place) for i in range(start, stop)])
