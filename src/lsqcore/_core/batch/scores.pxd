# The work on a sandwich for many members, and each thread's room for it.

from libc.stdint cimport int32_t, uint32_t

from lsqcore._core.batch.fields cimport Field
from lsqcore._core.batch.fitted cimport Fitted, Member
from lsqcore._core.runtime.kernels cimport Triangle
from lsqcore._core.runtime.machine cimport Arena, Watch


cdef enum:
    LANES = 8  # fillings that are factored together

cdef struct Job:
    Fitted fitted
    Field root, nobs, rank, rss, nested_rank
    int leverage_power
    bint corrects_dof, knows_noise
    Field lags  # NULL unless scores are summed over windows
    const int32_t* clusters  # for each of the table's rows; NULL unless they are summed by these
    Py_ssize_t n_labels
    Py_ssize_t ld  # of Room.sums; 0 if scores are not summed
    Py_ssize_t* n_sums
    double* out
    unsigned char* declined
    # For panels: each sample's terms, and each pair's product of scores at a residual of 1.
    double* terms
    double* products
    Py_ssize_t width, depth  # a panel's series and samples

cdef struct Room:
    Member member
    const double* root  # the last member's
    double* columns  # the root's
    Py_ssize_t* lengths  # of those columns, without their last zeros
    Triangle gram
    double* filling  # its upper triangle, by columns; for panels, that of LANES members
    double* sums  # a column for each term, and then three of scratch
    Py_ssize_t n_sums
    uint32_t* places  # where each label has its sums, if `labels` there agrees
    int32_t* labels


cdef void plan(const Job* job, Arena* arena, Room* room) noexcept nogil
cdef void enter(const Job* job, Room* room, Py_ssize_t member) noexcept nogil
cdef const double* find_scores(const Job* job, Room* room) noexcept nogil
cdef bint add_scores(const Job* job, Room* room, Watch* watch) noexcept nogil
cdef bint factor_sums(const Job* job, Room* room, Py_ssize_t member) noexcept nogil
