# distutils: sources = csrc/kernels/flexible/splits.c
"""Finds the best split of one node: from histograms, or from the values if the rows are few."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, copysign, fabs
from libc.stdint cimport uint8_t
from libc.string cimport memset

from lsqcore._core.runtime.machine cimport active_isa, run_tasks, take, take_bytes
from lsqcore.estimators.flexible._matrix cimport Matrix, entry
from lsqcore.estimators.flexible._random cimport next_below, scramble
from lsqcore.estimators.flexible._trees.binning cimport BINS, MISSING_BIN, between


cdef extern from "kernels/flexible/splits.h" nogil:
    enum:
        PADDING "LSQ_TILE_PADDING"
    const double TIE "LSQ_TIE"

    ctypedef struct BinnedRows "lsq_binned_rows":
        const uint8_t* bins
        ptrdiff_t stride
        const double* target
        const double* weight
        double centre

    ctypedef struct Criterion "lsq_criterion":
        double sum, weight, count, mean, l1, l2, min_weight, min_count

    ctypedef struct Cut "lsq_cut":
        double score
        int position, missing_left, occupied

    ctypedef struct Kernels "lsq_split_kernels":
        void accumulate(
            const BinnedRows*, const uint32_t*, ptrdiff_t, const int*, int, double*, double*
        ) noexcept nogil
        void scan(const double**, const double**, int, int, const Criterion*, Cut*) noexcept nogil
        void compare(
            const double*, ptrdiff_t, const double*, int, int, int, const Criterion*, Cut*
        ) noexcept nogil

    const Kernels* kernels "lsq_splits"(int isa)

cdef enum:
    GROUP = 32  # features handled together
    MAX_CHUNKS = 32
    FEW_BINS = 4  # a feature confined to this many bins is binned afresh within the node


cdef void carve_splitter(
    Splitter* splitter, Arena* arena, Py_ssize_t n_features, bint chunked
) noexcept nogil:
    cdef Py_ssize_t group = min(n_features, <Py_ssize_t>GROUP), i
    splitter.n_threads = 1
    splitter.partials = take(arena, MAX_CHUNKS * group * HISTOGRAM) if chunked else NULL
    splitter.histograms = take(arena, (group + 1) * HISTOGRAM)
    splitter.counts = take(arena, (group + 1) * HISTOGRAM)
    splitter.tile = take(arena, <Py_ssize_t>FEW_ROWS * GROUP)
    splitter.order = <int*>take_bytes(arena, n_features * sizeof(int))
    splitter.swaps = <int*>take_bytes(arena, n_features * sizeof(int))
    if splitter.order:
        for i in range(n_features):
            splitter.order[i] = i


# ------------------------------------------------------------------ histograms

cdef struct Tally:
    BinnedRows data
    const uint32_t* rows
    Py_ssize_t n_rows, n_chunks
    const int* features
    Py_ssize_t n_features
    double* out  # takes the first chunk
    double* partials  # take the others
    double[MAX_CHUNKS][3] totals


cdef void tally_chunk(void* context, Py_ssize_t task, int _thread) noexcept nogil:
    cdef Tally* job = <Tally*>context
    cdef Py_ssize_t chunk = task % job.n_chunks, first = task // job.n_chunks * GROUP
    cdef Py_ssize_t count = min(job.n_features - first, <Py_ssize_t>GROUP)
    cdef Py_ssize_t start = job.n_rows * chunk // job.n_chunks
    cdef Py_ssize_t stop = job.n_rows * (chunk + 1) // job.n_chunks
    cdef double* out = job.partials + (chunk - 1) * job.n_features * HISTOGRAM if chunk else job.out
    cdef double[3] repeated
    out += first * HISTOGRAM
    memset(out, 0, count * HISTOGRAM * sizeof(double))
    kernels(active_isa()).accumulate(
        &job.data, job.rows + start, stop - start, job.features + first, count, out,
        &job.totals[chunk][0] if first == 0 else &repeated[0],
    )


cdef void merge_chunks(void* context, Py_ssize_t feature, int _thread) noexcept nogil:
    cdef Tally* job = <Tally*>context
    cdef double* out = job.out + feature * HISTOGRAM
    cdef const double* part
    cdef Py_ssize_t chunk, i
    for chunk in range(job.n_chunks - 1):
        part = job.partials + (chunk * job.n_features + feature) * HISTOGRAM
        for i in range(HISTOGRAM):
            out[i] += part[i]


cdef void tally(
    Splitter* splitter, const uint32_t* rows, Bud* bud, const int* features, int n_features,
    double* out, bint counting,
) noexcept nogil:
    """Histograms of these features. Unless it counts rows, it also sets the bud's totals."""
    cdef const Problem* problem = splitter.problem
    cdef Py_ssize_t chunk, n_groups = (n_features + GROUP - 1) // GROUP
    cdef Tally job
    job.data = BinnedRows(
        problem.bins.by_row, problem.bins.X.n_columns, problem.target,
        problem.weight, problem.centre,
    )
    if counting:
        job.data.weight = NULL
    job.rows, job.n_rows, job.n_chunks = rows, bud.rows.count, 1
    job.features, job.n_features = features, n_features
    job.out, job.partials = out, splitter.partials
    # The chunks depend on the rows alone, so the threads do not change the sums.
    while (
        job.partials != NULL
        and 2 * job.n_chunks * n_groups <= MAX_CHUNKS
        and job.n_rows >= 2048 * job.n_chunks * job.n_chunks * job.n_chunks
    ):
        job.n_chunks *= 2
    run_tasks(tally_chunk, &job, job.n_chunks * n_groups, splitter.n_threads)
    if job.n_chunks > 1:
        run_tasks(merge_chunks, &job, n_features, splitter.n_threads if job.n_chunks > 2 else 1)
    if not counting:
        bud.sum = bud.weight = bud.magnitude = 0
        for chunk in range(job.n_chunks):
            bud.sum += job.totals[chunk][0]
            bud.weight += job.totals[chunk][1]
            bud.magnitude += job.totals[chunk][2]
        bud.noise = bud.magnitude


cdef void fill_histograms(Splitter* splitter, const uint32_t* rows, Bud* bud) noexcept nogil:
    cdef const Problem* problem = splitter.problem
    tally(splitter, rows, bud, problem.features, problem.n_features, bud.histograms, False)


# ------------------------------------------------------------------ the search

cdef struct Search:
    Splitter* splitter
    const Problem* problem
    const uint32_t* rows
    Bud* bud
    bint count_rows
    bint first_wins  # take the first feature that can split at all
    double score  # of bud.split; negative while there is none
    uint64_t priority
    double mean  # of the rows in `pairs`, which are centred on it
    double[2 * FEW_ROWS] pairs


cdef inline double weight_of(const Problem* problem, uint32_t row) noexcept nogil:
    return problem.weight[row] if problem.weight else 1


cdef inline bint is_penalised(const Rules* rules) noexcept nogil:
    return rules.l1 > 0 or rules.l2 > 0


cdef inline double shrunk(double total, const Rules* rules) noexcept nogil:
    return copysign(max(fabs(total) - rules.l1, 0.0), total)


cdef inline Criterion criterion_for(const Search* search, double total) noexcept nogil:
    cdef const Rules* rules = &search.problem.rules
    cdef const Bud* bud = search.bud
    # Without a penalty the mean changes no choice, and taking it out avoids cancellation.
    cdef double mean = 0 if is_penalised(rules) else total / bud.weight
    return Criterion(
        total, bud.weight, bud.rows.count, mean,
        rules.l1, rules.l2, rules.min_leaf_weight, rules.min_leaf_rows,
    )


cdef inline bint takes_lead(Search* search, int feature, double score) noexcept nogil:
    """Ties go to a random feature, so that none gains importance from its position."""
    if score < 0 or score * TIE < search.score or (search.first_wins and search.score >= 0):
        return False
    cdef uint64_t priority = scramble(search.bud.key + feature)
    if score <= search.score * TIE and priority < search.priority:
        return False
    search.score, search.priority = score, priority
    return True


cdef inline void settle(Search* search, const Cut* cut, bint has_missing) noexcept nogil:
    """NaN that the node has not seen will follow the greater weight."""
    cdef Split* split = &search.bud.split
    split.missing_left = (
        cut.missing_left if has_missing else 2 * split.left_weight > search.bud.weight
    )


cdef int adopt_cut(Search* search, int feature, const double* bins, const Cut* cut) noexcept nogil:
    """Fill in all of the split but its threshold. Returns the first bin on the right with rows."""
    cdef Split* split = &search.bud.split
    cdef double total = bins[2 * MISSING_BIN] if cut.missing_left else 0
    cdef double weight = bins[2 * MISSING_BIN + 1] if cut.missing_left else 0
    cdef int b
    for b in range(cut.position + 1):
        total += bins[2 * b]
        weight += bins[2 * b + 1]
    split.feature, split.left_sum, split.left_weight = feature, total, weight
    settle(search, cut, bins[2 * MISSING_BIN + 1] > 0)
    b = cut.position + 1
    while b < MISSING_BIN and bins[2 * b + 1] == 0:
        b += 1
    return b


cdef void search_histograms(Search* search, const int* slots, int n) noexcept nogil:
    """Try up to GROUP of the tree's features, given by their places in its list."""
    cdef Splitter* splitter = search.splitter
    cdef const Bins* bins = search.problem.bins
    cdef Bud* bud = search.bud
    cdef (const double*)[GROUP] histograms, counts
    cdef int[GROUP] features
    cdef Cut[GROUP] cuts
    cdef int j, n_bins = 1, leader = -1, next_bin
    for j in range(n):
        features[j] = search.problem.features[slots[j]]
        n_bins = max(n_bins, bins.n_bins[features[j]])
        counts[j] = splitter.counts + j * HISTOGRAM
        if bud.histograms:
            histograms[j] = bud.histograms + <Py_ssize_t>slots[j] * HISTOGRAM
        else:
            histograms[j] = splitter.histograms + j * HISTOGRAM
    if not bud.histograms:
        tally(splitter, search.rows, bud, features, n, splitter.histograms, False)
    if search.count_rows:
        tally(splitter, search.rows, bud, features, n, splitter.counts, True)
    cdef Criterion criterion = criterion_for(search, bud.sum)
    kernels(active_isa()).scan(
        histograms, &counts[0] if search.count_rows else NULL, n, n_bins, &criterion, cuts
    )
    for j in range(n):
        if takes_lead(search, features[j], cuts[j].score):
            leader = j
        if cuts[j].occupied <= FEW_BINS and hides_values(bins, features[j], histograms[j]):
            if search_within_bins(search, features[j], &criterion):
                leader = -1
    if leader >= 0:
        next_bin = adopt_cut(search, features[leader], histograms[leader], &cuts[leader])
        if next_bin == MISSING_BIN:
            bud.split.last_bin = MISSING_BIN - 1
        else:
            bud.split.last_bin = (cuts[leader].position + next_bin - 1) // 2
        bud.split.threshold = bins.edges[<Py_ssize_t>features[leader] * BINS + bud.split.last_bin]


cdef bint hides_values(const Bins* bins, Py_ssize_t feature, const double* pairs) noexcept nogil:
    cdef int b
    for b in range(bins.n_bins[feature]):
        if pairs[2 * b + 1] > 0 and bins.mixed[feature * BINS + b]:
            return True
    return False


cdef bint search_within_bins(Search* search, int feature, Criterion* criterion) noexcept nogil:
    """Try a feature in bins that span just this node, so that bins do not limit the detail."""
    cdef const Problem* problem = search.problem
    cdef Matrix X = problem.bins.X
    cdef Py_ssize_t spare = min(X.n_columns, <Py_ssize_t>GROUP) * HISTOGRAM, i, b
    cdef double* pairs = search.splitter.histograms + spare
    cdef double* counts = search.splitter.counts + spare
    cdef double[BINS] least, greatest
    cdef double x, weight, scale, low = INFINITY, high = -INFINITY
    cdef uint32_t row
    cdef Cut cut
    for i in range(search.bud.rows.count):
        x = entry(&X, search.rows[i], feature)
        low = x if x < low else low
        high = x if x > high else high
    scale = (MISSING_BIN - 0.5) / (high / 2 - low / 2)
    if not 0 < scale < INFINITY:
        return False
    for b in range(BINS):
        pairs[2 * b] = pairs[2 * b + 1] = counts[2 * b] = counts[2 * b + 1] = 0
        least[b], greatest[b] = INFINITY, -INFINITY
    for i in range(search.bud.rows.count):
        row = search.rows[i]
        x, weight = entry(&X, row, feature), weight_of(problem, row)
        b = <Py_ssize_t>((x / 2 - low / 2) * scale) if low <= x <= high else MISSING_BIN
        pairs[2 * b] += weight * (problem.target[row] - problem.centre)
        pairs[2 * b + 1] += weight
        counts[2 * b + 1] += 1
        least[b], greatest[b] = min(least[b], x), max(greatest[b], x)
    kernels(active_isa()).scan(
        <const double**>&pairs, <const double**>&counts, 1, MISSING_BIN, criterion, &cut
    )
    if not takes_lead(search, feature, cut.score):
        return False
    b = adopt_cut(search, feature, pairs, &cut)
    search.bud.split.last_bin = -1
    search.bud.split.threshold = (
        DBL_MAX if b == MISSING_BIN else between(greatest[cut.position], least[b])
    )
    return True


cdef void gather_pairs(Search* search) noexcept nogil:
    cdef const Problem* problem = search.problem
    cdef Bud* bud = search.bud
    cdef double* pairs = search.pairs
    cdef double total = 0, weight = 0, first = problem.target[search.rows[0]]
    cdef Py_ssize_t i
    for i in range(bud.rows.count):
        pairs[2 * i] = problem.target[search.rows[i]]
        pairs[2 * i + 1] = weight_of(problem, search.rows[i])
        total += pairs[2 * i + 1] * (pairs[2 * i] - first)
        weight += pairs[2 * i + 1]
    bud.sum, bud.weight = total + weight * (first - problem.centre), weight
    search.mean = problem.centre if is_penalised(&problem.rules) else first + total / weight
    for i in range(bud.rows.count):
        pairs[2 * i] = (pairs[2 * i] - search.mean) * pairs[2 * i + 1]


cdef void search_values(Search* search, const int* slots, int n) noexcept nogil:
    """As search_histograms, but with every value of the node as a candidate."""
    cdef const Problem* problem = search.problem
    cdef Matrix X = problem.bins.X
    cdef Split* split = &search.bud.split
    cdef double* tile = search.splitter.tile
    cdef int[GROUP] features
    cdef Cut[GROUP] cuts
    cdef int n_rows = search.bud.rows.count, i, j, leader = -1
    cdef int stride = (n + PADDING - 1) // PADDING * PADDING
    cdef bint has_missing = False, goes_left
    cdef double x, low, high = INFINITY, total = 0, weight = 0
    for j in range(n):
        features[j] = problem.features[slots[j]]
    for i in range(n_rows):
        for j in range(stride - PADDING, stride):
            tile[i * stride + j] = 0
        for j in range(n):
            tile[i * stride + j] = entry(&X, search.rows[i], features[j])
        total += search.pairs[2 * i]
    for j in range(n):
        has_missing |= problem.bins.mixed[<Py_ssize_t>features[j] * BINS + MISSING_BIN]
    cdef Criterion criterion = criterion_for(search, total)
    kernels(active_isa()).compare(
        tile, stride, search.pairs, n_rows, n, has_missing, &criterion, cuts
    )
    for j in range(n):
        if takes_lead(search, features[j], cuts[j].score):
            leader = j
    if leader < 0:
        return
    low, total, has_missing = tile[cuts[leader].position * stride + leader], 0, False
    for i in range(n_rows):
        x = tile[i * stride + leader]
        goes_left = (x <= low) | ((x != x) & cuts[leader].missing_left)
        has_missing |= x != x
        total += goes_left * search.pairs[2 * i]
        weight += goes_left * search.pairs[2 * i + 1]
        high = min(high, x if x > low else INFINITY)
    split.feature, split.last_bin = features[leader], -1
    split.threshold = between(low, high) if high < INFINITY else DBL_MAX
    split.left_sum, split.left_weight = total + weight * (search.mean - problem.centre), weight
    settle(search, &cuts[leader], has_missing)


cdef bint find_split(
    Splitter* splitter, const uint32_t* rows, Bud* bud, bint count_rows
) noexcept nogil:
    """Set bud.split, if one is worth making.

    Histograms hold no row counts, so unless `count_rows`, a side may get too few rows.
    """
    cdef const Problem* problem = splitter.problem
    cdef const Rules* rules = &problem.rules
    cdef int* order = splitter.order
    cdef int p = problem.n_features, wanted = min(rules.features_per_split, p), tried = 0, n, j, k
    cdef uint64_t state = bud.key
    cdef Search search
    search.splitter, search.problem, search.rows, search.bud = splitter, problem, rows, bud
    search.count_rows, search.score, search.priority = count_rows, -1, 0
    if bud.rows.count <= FEW_ROWS:
        gather_pairs(&search)
    # As in scikit-learn, the search goes past the wanted features until one can split.
    while tried < wanted or (tried < p and search.score < 0):
        search.first_wins = tried >= wanted
        n = min(p - tried, PADDING) if search.first_wins else min(wanted - tried, GROUP)
        if wanted < p:
            for j in range(tried, tried + n):
                k = splitter.swaps[j] = j + next_below(&state, p - j)
                order[j], order[k] = order[k], order[j]
        if bud.rows.count <= FEW_ROWS:
            search_values(&search, order + tried, n)
        else:
            search_histograms(&search, order + tried, n)
        tried += n
    if wanted < p:
        for j in range(tried):
            order[splitter.swaps[j]] = splitter.swaps[j]
            order[j] = j

    bud.split.gain = search.score
    if is_penalised(rules):
        bud.split.gain -= shrunk(bud.sum, rules) ** 2 / (bud.weight + rules.l2)
        return bud.split.gain > rules.min_gain
    return bud.split.gain >= rules.min_gain


cdef double leaf_value(const Problem* problem, const uint32_t* rows, const Bud* bud) noexcept nogil:
    """The penalised mean from the bud's totals or, given its rows, their own exact mean."""
    cdef double first, total = 0
    cdef Py_ssize_t i
    if rows == NULL:
        return problem.centre + shrunk(bud.sum, &problem.rules) / (bud.weight + problem.rules.l2)
    first = problem.target[rows[0]]
    for i in range(1, bud.rows.count):
        total += weight_of(problem, rows[i]) * (problem.target[rows[i]] - first)
    return first + total / bud.weight
