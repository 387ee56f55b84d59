# distutils: sources = csrc/kernels/flexible/layers.c
"""A multi-layer perceptron: prediction, backpropagation, and epochs of training."""

import numpy as np

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport log
from libc.string cimport memset

from lsqcore._core.iterative.optimizers cimport Optimizer, adam, begin_step, sgd, update
from lsqcore._core.runtime.machine cimport (
    Watch, active_isa, arena_at, interrupted, raise_if_interrupted, run_tasks, threads_for,
)
from lsqcore.estimators.flexible._matrix cimport Matrix, copy_row, view_matrix
from lsqcore.estimators.flexible._neural.layers cimport (
    DECAY, IDENTITY, LOGISTIC, PADDING, Activation, Product, kernels,
)

cnp.import_array()

ACTIVATIONS = ("identity", "relu", "logistic", "tanh")  # in the order of layers.h
OUTPUTS = ("identity", "logistic", "softmax")

cdef enum Output:  # each with its loss: squared, binary log loss, log loss
    LINEAR
    INDEPENDENT
    SOFTMAX

cdef enum:
    TILE_ROWS = 102  # that pass through the network together
    MAX_CHUNKS = 16  # of a batch, each with a gradient of its own

# The parameters of a layer are a row for each input, then the biases, then rows of zeros.
cdef struct Layer:
    Py_ssize_t n_in, n_out, in_stride, out_stride
    Py_ssize_t parameters, transposed  # offsets into the network's arrays
    Py_ssize_t inputs, outputs  # offsets into a thread's values, or its deltas

cdef struct Net:
    const Layer* layers
    Py_ssize_t n_layers, n_parameters, n_values
    Activation hidden
    Output output
    double* parameters
    double* transposed  # for every layer but the first

cdef struct Job:
    const Net* net
    Matrix X
    double* scratch  # each thread's values, then its deltas
    Py_ssize_t scratch_size
    double* out  # predictions
    const double* y
    const double* weight
    const Py_ssize_t* rows  # of the batch
    Py_ssize_t n_rows, n_chunks, n_parts
    double total_weight, alpha
    double* gradients  # by chunk; the first ends as the batch's
    double[MAX_CHUNKS] losses, squares
    Optimizer* optimizer  # NULL to leave the parameters as they are
    Watch watch


cdef inline Py_ssize_t rounded_up(Py_ssize_t n) noexcept nogil:
    return (n + PADDING - 1) // PADDING * PADDING


cdef inline Py_ssize_t stride_for(Py_ssize_t n) noexcept nogil:
    """A column of rows with a round stride would crowd into a few cache sets."""
    return rounded_up(n) + (PADDING if rounded_up(n) % 32 == 0 else 0)


cdef double* forward(const Net* net, double* values, Py_ssize_t n_rows) noexcept nogil:
    """From the inputs in `values` to the outputs, which it returns."""
    cdef const Layer* layer = net.layers
    cdef const double* weights
    cdef Activation activation = net.hidden
    cdef Product product
    cdef Py_ssize_t k
    for k in range(net.n_layers):
        layer = net.layers + k
        weights = net.parameters + layer.parameters
        if k == net.n_layers - 1:
            activation = LOGISTIC if net.output == INDEPENDENT else IDENTITY
        product = Product(
            n_rows, layer.n_out, layer.n_in, values + layer.inputs, layer.in_stride, 1,
            weights, layer.out_stride, weights + layer.n_in * layer.out_stride, 0,
            values + layer.outputs, layer.out_stride, activation, NULL,
        )
        kernels(active_isa()).multiply(&product)
    if net.output == SOFTMAX:
        softmax(values + layer.outputs, n_rows, layer.n_out, layer.out_stride)
    return values + layer.outputs


cdef void softmax(
    double* values, Py_ssize_t n_rows, Py_ssize_t n, Py_ssize_t stride
) noexcept nogil:
    cdef Py_ssize_t i, j
    cdef double* row
    cdef double top, total
    for i in range(n_rows):
        row = values + i * stride
        top = row[0]
        for j in range(1, n):
            top = max(top, row[j])
        for j in range(stride):
            row[j] = row[j] - top if j < n else 0
    kernels(active_isa()).activate(DECAY, values, n_rows * stride)
    for i in range(n_rows):
        row, total = values + i * stride, 0
        for j in range(n):
            total += row[j]
        total = 1 / total
        for j in range(n):
            row[j] *= total


cdef double compare(
    const Job* job, const Py_ssize_t* rows, Py_ssize_t n_rows, const double* outputs, double* deltas
) noexcept nogil:
    """The weighted sum of the rows' losses. `deltas` gets the batch's slopes before activation."""
    cdef const Layer* layer = job.net.layers + job.net.n_layers - 1
    cdef Output output = job.net.output
    cdef double weight, value, target, loss, total = 0, scale = 1 / job.total_weight
    cdef Py_ssize_t i, j
    for i in range(n_rows):
        weight, loss = job.weight[rows[i]] if job.weight else 1, 0
        for j in range(layer.n_out):
            value, target = outputs[i * layer.out_stride + j], job.y[rows[i] * layer.n_out + j]
            deltas[i * layer.out_stride + j] = weight * scale * (value - target)
            if output == LINEAR:
                loss += (value - target) * (value - target) / 2
            elif target or output == INDEPENDENT:
                loss -= log(max(DBL_EPSILON, value if target else 1 - value))
        total += weight * loss
    return total


cdef void backward(
    const Net* net, const double* values, double* deltas, Py_ssize_t n_rows, double* gradient,
    bint add,
) noexcept nogil:
    cdef const Layer* layer
    cdef Product product
    cdef double one = 1
    cdef Py_ssize_t k
    for k in range(net.n_layers - 1, -1, -1):
        layer = net.layers + k
        # gradient = inputs.T @ deltas, and below it ones @ deltas
        product = Product(
            layer.n_in, layer.n_out, n_rows, values + layer.inputs, 1, layer.in_stride,
            deltas + layer.outputs, layer.out_stride, NULL, layer.out_stride,
            gradient + layer.parameters, layer.out_stride, IDENTITY, NULL,
        )
        product.start = product.c if add else NULL
        kernels(active_isa()).multiply(&product)
        product.m, product.a, product.a_column = 1, &one, 0
        product.c += layer.n_in * layer.out_stride
        product.start = product.c if add else NULL
        kernels(active_isa()).multiply(&product)
        if k > 0:  # the deltas before = (deltas @ weights.T) * slope
            product = Product(
                n_rows, layer.n_in, layer.n_out, deltas + layer.outputs, layer.out_stride, 1,
                net.transposed + layer.transposed, layer.in_stride, NULL, 0,
                deltas + layer.inputs, layer.in_stride, net.hidden, values + layer.inputs,
            )
            kernels(active_isa()).multiply(&product)


cdef void predict_tile(void* context, Py_ssize_t tile, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef const Layer* last = job.net.layers + job.net.n_layers - 1
    cdef double* values = job.scratch + thread * job.scratch_size
    cdef Py_ssize_t start = tile * TILE_ROWS, i, j
    cdef Py_ssize_t count = min(job.X.n_rows - start, <Py_ssize_t>TILE_ROWS)
    if interrupted(&job.watch, thread, 0.05 * count * job.net.n_parameters):
        return
    for i in range(count):
        copy_row(&job.X, start + i, values + i * job.net.layers.in_stride, 1)
    cdef const double* outputs = forward(job.net, values, count)
    for i in range(count):
        for j in range(last.n_out):
            job.out[(start + i) * last.n_out + j] = outputs[i * last.out_stride + j]


cdef void learn_chunk(void* context, Py_ssize_t chunk, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef const Net* net = job.net
    cdef double* values = job.scratch + thread * job.scratch_size
    cdef double* deltas = values + net.n_values
    cdef Py_ssize_t first = job.n_rows * chunk // job.n_chunks, start = first, count, i
    cdef Py_ssize_t stop = job.n_rows * (chunk + 1) // job.n_chunks
    job.losses[chunk] = 0
    while start < stop:
        count = min(stop - start, <Py_ssize_t>TILE_ROWS)
        if interrupted(&job.watch, thread, 0.15 * count * net.n_parameters):
            return
        for i in range(count):
            copy_row(&job.X, job.rows[start + i], values + i * net.layers.in_stride, 1)
        job.losses[chunk] += compare(
            job, job.rows + start, count, forward(net, values, count),
            deltas + net.layers[net.n_layers - 1].outputs,
        )
        backward(
            net, values, deltas, count, job.gradients + chunk * net.n_parameters, start > first
        )
        start += count


cdef void update_part(void* context, Py_ssize_t part, int _thread) noexcept nogil:
    """Finish the gradient of a share of each layer's rows, and take the step."""
    cdef Job* job = <Job*>context
    cdef const Net* net = job.net
    cdef const Layer* layer
    cdef double* parameters = net.parameters
    cdef double* gradient = job.gradients
    cdef double decay = job.alpha / job.total_weight
    cdef double[PADDING] squares
    cdef Py_ssize_t k, n_bands, band, start, stop, biases, chunk, i, j
    memset(squares, 0, sizeof(squares))
    for k in range(net.n_layers):
        layer = net.layers + k
        n_bands = layer.n_in // PADDING + 1
        biases = layer.parameters + layer.n_in * layer.out_stride
        for band in range(n_bands * part // job.n_parts, n_bands * (part + 1) // job.n_parts):
            start = layer.parameters + band * PADDING * layer.out_stride
            stop = min(start + PADDING * layer.out_stride, biases + layer.out_stride)
            for chunk in range(1, job.n_chunks):
                for i in range(start, stop):
                    gradient[i] += gradient[chunk * net.n_parameters + i]
            for i in range(start, min(stop, biases)):
                # The weights of a dead unit decay for ever, and subnormal numbers are slow.
                parameters[i] = (parameters[i] + 1e-100) - 1e-100
                gradient[i] += decay * parameters[i]
            for i in range(start // PADDING, min(stop, biases) // PADDING):
                for j in range(PADDING):
                    squares[j] += parameters[i * PADDING + j] * parameters[i * PADDING + j]
            if job.optimizer:
                update(job.optimizer, parameters, gradient, start, stop)
                transpose_band(net, k, band)
    job.squares[part] = 0
    for j in range(PADDING):
        job.squares[part] += squares[j]


cdef void transpose_band(const Net* net, Py_ssize_t k, Py_ssize_t band) noexcept nogil:
    cdef const Layer* layer = net.layers + k
    cdef Py_ssize_t first = band * PADDING, j
    cdef double* out = net.transposed + layer.transposed
    if k == 0 or first >= layer.n_in:
        return
    kernels(active_isa()).transpose(
        net.parameters + layer.parameters + first * layer.out_stride, layer.out_stride,
        layer.n_out, out + first, layer.in_stride,
    )
    if layer.n_in < first + PADDING:  # the biases came along
        for j in range(layer.n_out):
            out[j * layer.in_stride + layer.n_in] = 0


cdef double learn_batch(Job* job, int n_threads) noexcept nogil:
    """The batch's loss, penalty included, before its step."""
    cdef double loss = 0, squares = 0
    cdef Py_ssize_t i
    job.total_weight = job.n_rows
    if job.weight:
        job.total_weight = 0
        for i in range(job.n_rows):
            job.total_weight += job.weight[job.rows[i]]
    job.n_chunks = chunks_for(job.net, job.n_rows)
    run_tasks(learn_chunk, job, job.n_chunks, n_threads)
    if job.watch.stopped:
        return 0
    if job.optimizer:
        begin_step(job.optimizer)
    run_tasks(update_part, job, job.n_parts, n_threads)
    for i in range(job.n_chunks):
        loss += job.losses[i]
    for i in range(job.n_parts):
        squares += job.squares[i]
    if job.net.output == LINEAR:  # scikit-learn reports the mean over outputs, but steps by the sum
        loss /= job.net.layers[job.net.n_layers - 1].n_out
    return (loss + job.alpha * squares / 2) / job.total_weight


cdef Py_ssize_t chunks_for(const Net* net, Py_ssize_t n_rows) noexcept nogil:
    """They depend on the sizes alone, so that the threads do not change the sums."""
    cdef Py_ssize_t n_chunks = 1
    while (
        n_chunks < MAX_CHUNKS
        and n_rows >= 32 * n_chunks * n_chunks * n_chunks
        and <double>n_rows * net.n_parameters >= 2e5 * n_chunks
    ):
        n_chunks *= 2
    return n_chunks


cdef cnp.ndarray aligned_zeros(Py_ssize_t n):
    cdef cnp.ndarray array = np.zeros(n + 8)
    cdef char* data = <char*>cnp.PyArray_DATA(array)
    cdef Py_ssize_t skip = (arena_at(data).base - data) // 8
    return array[skip:skip + n]


cdef inline double* data_of(cnp.ndarray array) noexcept:
    return <double*>cnp.PyArray_DATA(array)


cdef class Network:
    """Layers of the given sizes, inputs first. `parameters` starts as zeros."""

    cdef Net net
    cdef object layers
    cdef readonly cnp.ndarray parameters

    def __init__(self, sizes, activation, output):
        if len(sizes) < 2 or min(sizes) < 1 or max(sizes) >= 2**24:
            raise ValueError(f"a network cannot have layers of sizes {sizes}")
        self.layers = bytearray((len(sizes) - 1) * sizeof(Layer))
        cdef Layer* layers = <Layer*><char*>self.layers
        cdef Py_ssize_t k, n_in, n_out = 0, n_parameters = 0, n_transposed = 0
        cdef Py_ssize_t inputs = 0, outputs = 0
        for k in range(len(sizes) - 1):
            n_in, n_out = sizes[k], sizes[k + 1]
            outputs = inputs + TILE_ROWS * stride_for(n_in)
            layers[k] = Layer(
                n_in, n_out, stride_for(n_in), stride_for(n_out), n_parameters, n_transposed,
                inputs, outputs,
            )
            n_parameters += rounded_up(n_in + 1) * stride_for(n_out)
            n_transposed += rounded_up(n_out) * stride_for(n_in) if k else 0
            inputs = outputs
        self.parameters = aligned_zeros(n_parameters)
        self.net = Net(
            layers, len(sizes) - 1, n_parameters, outputs + TILE_ROWS * stride_for(n_out),
            <Activation><int>ACTIVATIONS.index(activation), <Output><int>OUTPUTS.index(output),
            data_of(self.parameters), NULL,
        )

    def views(self, packed):
        """Each layer's weights, then each one's biases, in an array laid out as `parameters`."""
        cdef Layer layer
        cdef Py_ssize_t k
        weights, biases = [], []
        for k in range(self.net.n_layers):
            layer = self.net.layers[k]
            block = packed[layer.parameters:layer.parameters + (layer.n_in + 1) * layer.out_stride]
            block = block.reshape(layer.n_in + 1, layer.out_stride)
            weights.append(block[:layer.n_in, :layer.n_out])
            biases.append(block[layer.n_in, :layer.n_out])
        return weights + biases

    cdef int view_inputs(self, cnp.ndarray X, Job* job) except -1:
        memset(job, 0, sizeof(Job))
        view_matrix(X, &job.X)
        if self.net.layers == NULL or job.X.n_columns != self.net.layers.n_in:
            raise ValueError("X does not have the network's number of inputs")
        job.net = &self.net
        return 0

    def predict(self, cnp.ndarray X not None):
        cdef Job job
        self.view_inputs(X, &job)
        cdef Py_ssize_t n_tiles = (job.X.n_rows + TILE_ROWS - 1) // TILE_ROWS
        cdef int n_threads = threads_for(0.05 * job.X.n_rows * self.net.n_parameters)
        out = np.empty((job.X.n_rows, self.net.layers[self.net.n_layers - 1].n_out))
        scratch = np.empty(n_threads * self.net.n_values + 8)
        job.scratch = <double*>arena_at(data_of(scratch)).base
        job.scratch_size, job.out = self.net.n_values, data_of(out)
        with nogil:
            run_tasks(predict_tile, &job, n_tiles, n_threads)
        raise_if_interrupted(&job.watch)
        return out


cdef class Trainer:
    """Trains a network in place. For a classifier, y holds only 0 and 1."""

    cdef Network network
    cdef Net net
    cdef Job job
    cdef Optimizer optimizer
    cdef Py_ssize_t batch_size
    cdef int n_threads
    cdef object arrays
    cdef readonly cnp.ndarray gradient, velocity, square

    def __init__(
        self, Network network not None, cnp.ndarray X not None, const double[:, ::1] y not None,
        const double[::1] weight, double alpha, Py_ssize_t batch_size,
    ):
        cdef Job* job = &self.job
        network.view_inputs(X, job)
        self.network, self.net, self.batch_size = network, network.net, batch_size
        cdef const Layer* last = self.net.layers + self.net.n_layers - 1
        cdef Py_ssize_t n = self.net.n_parameters
        if y.shape[0] != len(X) or y.shape[1] != last.n_out or batch_size < 1 or len(X) == 0:
            raise ValueError("y does not fit X and the network")
        if weight is not None:
            if weight.shape[0] != len(X):
                raise ValueError("X and the weights differ in length")
            job.weight = &weight[0]
        job.n_parts = chunks_for(&self.net, batch_size)
        self.n_threads = min(threads_for(0.15 * (batch_size + 20) * n), job.n_parts)
        job.scratch_size = 2 * self.net.n_values
        scratch = aligned_zeros(self.n_threads * job.scratch_size)
        gradients = aligned_zeros(job.n_parts * n)
        transposed = aligned_zeros(last.transposed + rounded_up(last.n_out) * last.in_stride)
        self.gradient = gradients[:n]
        self.velocity, self.square = aligned_zeros(n), aligned_zeros(n)
        self.arrays = X, y, weight, scratch, transposed
        self.net.transposed = data_of(transposed)
        job.net, job.y, job.alpha = &self.net, &y[0, 0], alpha
        job.scratch, job.gradients = data_of(scratch), data_of(gradients)

    def use_sgd(self, double momentum, bint nesterov):
        self.optimizer = sgd(0, momentum, nesterov, data_of(self.velocity))
        self.job.optimizer = &self.optimizer

    def use_adam(self, double beta_1, double beta_2, double epsilon, n_steps_taken):
        self.optimizer = adam(
            0, beta_1, beta_2, epsilon, data_of(self.velocity), data_of(self.square)
        )
        self.optimizer.momentum_power = float(beta_1) ** n_steps_taken
        self.optimizer.beta_2_power = float(beta_2) ** n_steps_taken
        self.job.optimizer = &self.optimizer

    def epoch(self, const Py_ssize_t[::1] rows not None, double learning_rate=0):
        """The mean loss of a pass over these rows, whose weights must be positive.

        With no optimiser it takes no steps. `gradient` ends as the last batch's.
        """
        cdef Py_ssize_t n = rows.shape[0], start = 0, k, band
        cdef double total = 0
        for k in range(n):
            if not 0 <= rows[k] < self.job.X.n_rows:
                raise IndexError(f"X has no row {rows[k]}")
        self.optimizer.learning_rate = learning_rate
        with nogil:
            for k in range(self.net.n_layers):
                for band in range(self.net.layers[k].n_in // PADDING + 1):
                    transpose_band(&self.net, k, band)
            while start < n and not self.job.watch.stopped:
                self.job.rows, self.job.n_rows = &rows[start], min(self.batch_size, n - start)
                total += learn_batch(&self.job, self.n_threads) * self.job.n_rows
                start += self.batch_size
        raise_if_interrupted(&self.job.watch)
        return total / n
