# Small dense work on the triangle. Vectors have `ld` entries, zero past p.
#
# A `root` is the inverse of R, by rows `ld` apart: root @ root.T is the inverse Gram matrix.

from lsqcore._core.runtime.kernels cimport FactorKernels, Triangle, aligned


cdef bint cholesky(const FactorKernels* kernels, Triangle* gram, int threads=*) noexcept nogil
cdef void invert(const FactorKernels* kernels, const Triangle* factor, double* root,
                 int threads=*) noexcept nogil
cdef void divide(const FactorKernels* kernels, const Triangle* factor, double* root,
                 int threads) noexcept nogil
cdef void back_substitute(const Triangle* factor, double* x) noexcept nogil
cdef void merge(const FactorKernels* kernels, Triangle* factor, const Triangle* other, double* tile,
                Py_ssize_t capacity, Py_ssize_t ld) noexcept nogil
cdef double scaled_norm(const FactorKernels* kernels, const Triangle* factor, const double* root,
                        const double* scales, double enough, double* scratch) noexcept nogil


cdef inline Py_ssize_t triangle_ld(Py_ssize_t p) noexcept nogil:
    return aligned(p) + (8 if aligned(p) % 128 == 0 else 0)  # to spread over the cache sets


cdef inline Py_ssize_t triangle_size(Py_ssize_t p, Py_ssize_t k) noexcept nogil:
    return aligned(k) + triangle_ld(p) * (p + k)


cdef inline Triangle triangle_at(double* memory, Py_ssize_t p, Py_ssize_t k) noexcept nogil:
    return Triangle(memory + aligned(k), memory, p, k, triangle_ld(p))
