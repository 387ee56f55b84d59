# Parameter updates shared by every stochastic method. Inline, as a step can cover a few values.

from libc.math cimport sqrt


cdef enum Method:
    SGD
    ADAM

cdef struct Optimizer:
    Method method
    double learning_rate
    double momentum  # SGD's momentum, or Adam's beta_1
    bint nesterov  # SGD only
    double beta_2, epsilon  # Adam only
    double momentum_power, beta_2_power  # Adam's two betas to the number of steps begun
    double* velocity  # one for each parameter, zero at the start; Adam's first moment
    double* square  # Adam's second moment, likewise


cdef inline Optimizer sgd(
    double learning_rate, double momentum, bint nesterov, double* velocity
) noexcept nogil:
    """Without momentum, `velocity` may be NULL."""
    return Optimizer(SGD, learning_rate, momentum, nesterov, 0, 0, 1, 1, velocity, NULL)


cdef inline Optimizer adam(
    double learning_rate, double beta_1, double beta_2, double epsilon,
    double* velocity, double* square,
) noexcept nogil:
    return Optimizer(ADAM, learning_rate, beta_1, False, beta_2, epsilon, 1, 1, velocity, square)


cdef inline double flushed(double value) noexcept nogil:
    """Keeps a decaying average out of the subnormal range, where arithmetic is slow."""
    return (value + 1e-280) - 1e-280


cdef inline void begin_step(Optimizer* optimizer) noexcept nogil:
    """Call once for each batch, before `update`."""
    if optimizer.method == ADAM:
        optimizer.momentum_power = flushed(optimizer.momentum_power * optimizer.momentum)
        optimizer.beta_2_power = flushed(optimizer.beta_2_power * optimizer.beta_2)


cdef inline void update(
    const Optimizer* optimizer, double* parameters, const double* gradient,
    Py_ssize_t start, Py_ssize_t stop,
) noexcept nogil:
    """Move parameters[start:stop] downhill. Threads may update disjoint ranges."""
    cdef double rate = optimizer.learning_rate, momentum = optimizer.momentum
    cdef double beta_2 = optimizer.beta_2, epsilon = optimizer.epsilon
    cdef double* velocity = optimizer.velocity
    cdef double* square = optimizer.square
    cdef bint nesterov = optimizer.nesterov
    cdef double g, v, s
    cdef Py_ssize_t i
    if optimizer.method == ADAM:
        # Both bias corrections are folded into the rate, as in scikit-learn.
        rate *= sqrt(1 - optimizer.beta_2_power) / (1 - optimizer.momentum_power)
        for i in range(start, stop):
            g = gradient[i]
            v = flushed(momentum * velocity[i] + (1 - momentum) * g)
            s = flushed(beta_2 * square[i] + (1 - beta_2) * (g * g))
            velocity[i] = v
            square[i] = s
            parameters[i] -= rate * v / (sqrt(s) + epsilon)
    elif momentum == 0:
        for i in range(start, stop):
            parameters[i] -= rate * gradient[i]
    else:
        for i in range(start, stop):
            g = rate * gradient[i]
            v = flushed(momentum * velocity[i] - g)
            velocity[i] = v
            parameters[i] += momentum * v - g if nesterov else v


cdef inline void step(
    Optimizer* optimizer, double* parameters, const double* gradient, Py_ssize_t n_parameters
) noexcept nogil:
    """One whole step on one thread."""
    begin_step(optimizer)
    update(optimizer, parameters, gradient, 0, n_parameters)
