# Another pass over the rows of members that have a Solution, each in its own scaling.

from lsqcore._core.batch.fields cimport Field
from lsqcore._core.batch.members cimport Layout, Members
from lsqcore._core.data.table cimport Block
from lsqcore._core.linear.tile cimport Problem, Terms, Tile
from lsqcore._core.runtime.machine cimport Arena


cdef struct Fitted:
    const Layout* layout
    Problem longest
    Field basis, scales, offsets, stretches, target_scale, root_scale, beta, status

cdef struct Member:
    Py_ssize_t number
    Py_ssize_t first_row  # among the layout's rows
    Problem problem
    Tile tile
    Block* blocks
    double* against  # -beta, without the constant's, which is the target's offset


cdef Fitted fitted_of(Members members, Terms terms, solution, list owners) except *
cdef void plan_member(const Fitted* fitted, Arena* arena, Member* member) noexcept nogil
cdef void enter_member(const Fitted* fitted, Py_ssize_t number, Member* member) noexcept nogil
cdef bint next_tile(Member* member) noexcept nogil


cdef inline Py_ssize_t table_row(const Fitted* fitted, const Member* member,
                                 Py_ssize_t row) noexcept nogil:
    """For a row of the member's tile."""
    row += member.first_row + member.tile.run.start
    return row if fitted.layout.data.index == NULL else fitted.layout.data.index[row]
