"""Grows one tree."""

from libc.float cimport DBL_MIN
from libc.stdint cimport uint8_t
from libc.stdlib cimport free, malloc, realloc
from libc.string cimport memcpy, memset

from lsqcore._core.runtime.machine cimport interrupted, run_tasks, take_bytes
from lsqcore.estimators.flexible._matrix cimport Matrix, entry
from lsqcore.estimators.flexible._random cimport scramble
from lsqcore.estimators.flexible._trees.binning cimport Bins
from lsqcore.estimators.flexible._trees.ensemble cimport Node
from lsqcore.estimators.flexible._trees.splitter cimport (
    FEW_ROWS, HISTOGRAM, Rules, Split, carve_splitter, fill_histograms, find_split, leaf_value,
)

cdef enum:
    MAX_WAITING = 64  # buds that may hold histograms while they wait for their turn
    MAX_BLOCKS = 64
    BLOCK_ROWS = 4096
    SUBTREE_ROWS = 16384  # below this, a subtree is a better task than a part of a node

# A histogram that has lost this much to subtraction, as beside an outlier, is summed afresh.
cdef double MAX_CANCELLATION = 1e7


cdef inline Py_ssize_t slots_for(
    const Rules* rules, Py_ssize_t n_rows, Py_ssize_t depth
) noexcept nogil:
    """The most nodes that a subtree can have."""
    cdef Py_ssize_t levels = min(rules.max_depth - depth, 31)
    return 2 * min(n_rows, <Py_ssize_t>1 << levels) - 1


cdef void carve_builder(Builder* builder, Arena* arena) noexcept nogil:
    """Lay out the arrays, given the problem, n_threads and shared."""
    cdef const Rules* rules = &builder.problem.rules
    cdef Py_ssize_t n = builder.problem.bins.X.n_rows, n_slots = slots_for(rules, n, 0)
    cdef Py_ssize_t n_waiting = max(min(rules.max_leaves, n) + 1, <Py_ssize_t>MAX_WAITING)
    cdef Splitter measured
    cdef int t
    builder.rows = <uint32_t*>take_bytes(arena, n * sizeof(uint32_t))
    builder.spare = <uint32_t*>take_bytes(arena, (n + 1) * sizeof(uint32_t))
    builder.draft = <Draft*>take_bytes(arena, n_slots * sizeof(Draft))
    builder.waiting = <Bud*>take_bytes(arena, n_waiting * sizeof(Bud))
    if builder.shared:
        builder.passengers = <uint32_t*>take_bytes(arena, n * sizeof(uint32_t))
        builder.leaves = <Py_ssize_t*>take_bytes(arena, n_slots * sizeof(Py_ssize_t))
    # The last splitter is the one that leads all the threads.
    builder.splitters = <Splitter*>take_bytes(arena, (builder.n_threads + 1) * sizeof(Splitter))
    for t in range(builder.n_threads + builder.shared):
        carve_splitter(
            builder.splitters + t if builder.splitters else &measured,
            arena, builder.problem.bins.X.n_columns, t == builder.n_threads,
        )


# ------------------------------------------------------------------ partitions

cdef struct Partition:
    const Bins* bins
    const Split* split
    uint32_t* rows
    uint32_t* spare
    Py_ssize_t n_rows, n_blocks
    Py_ssize_t[MAX_BLOCKS + 1] lefts_before


cdef void sort_block(void* context, Py_ssize_t block, int _thread) noexcept nogil:
    """Copy a block to `spare`: left rows from its front, right rows from its back."""
    cdef Partition* job = <Partition*>context
    cdef Split split = job.split[0]
    cdef Matrix X = job.bins.X
    cdef const uint8_t* column = job.bins.by_column + split.feature * X.n_rows
    cdef const uint32_t* rows = job.rows
    cdef uint32_t* spare = job.spare
    cdef Py_ssize_t start = job.n_rows * block // job.n_blocks, i
    cdef Py_ssize_t stop = job.n_rows * (block + 1) // job.n_blocks, left = start
    cdef Py_ssize_t mirror = stop - 1  # the next right row goes to mirror - (i - left)
    cdef uint8_t shift = split.missing_left, last = split.last_bin + shift
    cdef uint32_t row
    cdef double x
    if split.last_bin >= 0:
        for i in range(start, stop):
            row = rows[i]
            spare[left] = spare[mirror - i + left] = row
            left += <uint8_t>(column[row] + shift) <= last  # the shift wraps the missing bin to 0
    else:
        for i in range(start, stop):
            row = rows[i]
            spare[left] = spare[mirror - i + left] = row
            x = entry(&X, row, split.feature)
            left += (x <= split.threshold) | ((x != x) & shift)
    job.lefts_before[block + 1] = left - start


cdef void return_block(void* context, Py_ssize_t block, int _thread) noexcept nogil:
    cdef Partition* job = <Partition*>context
    cdef Py_ssize_t start = job.n_rows * block // job.n_blocks, i
    cdef Py_ssize_t stop = job.n_rows * (block + 1) // job.n_blocks
    cdef Py_ssize_t before = job.lefts_before[block], n_left = job.lefts_before[block + 1] - before
    cdef uint32_t* rights = job.rows + job.lefts_before[job.n_blocks] + start - before
    cdef const uint32_t* last = job.spare + stop - 1
    memcpy(job.rows + before, job.spare + start, n_left * sizeof(uint32_t))
    for i in range(stop - start - n_left):
        rights[i] = last[-i]


cdef Py_ssize_t partition(
    const Builder* builder, int n_threads, const Split* split, uint32_t* rows, uint32_t* spare,
    Py_ssize_t n_rows, Py_ssize_t min_rows,
) noexcept nogil:
    """Stably move the left rows first and count them. If a side is too small: no change, -1."""
    cdef Partition job
    cdef Py_ssize_t block, n_left
    job.bins, job.split, job.rows, job.spare = builder.problem.bins, split, rows, spare
    job.n_rows, job.lefts_before[0] = n_rows, 0
    job.n_blocks = max(min(n_threads, MAX_BLOCKS, n_rows // BLOCK_ROWS), 1)
    run_tasks(sort_block, &job, job.n_blocks, n_threads)
    for block in range(job.n_blocks):
        job.lefts_before[block + 1] += job.lefts_before[block]
    n_left = job.lefts_before[job.n_blocks]
    if min(n_left, n_rows - n_left) < min_rows:
        return -1
    run_tasks(return_block, &job, job.n_blocks, n_threads)
    return n_left


# ------------------------------------------------------------------ one node

cdef bint may_split(const Builder* builder, const Bud* bud) noexcept nogil:
    cdef const Rules* rules = &builder.problem.rules
    cdef const uint32_t* rows = builder.rows + bud.rows.start
    cdef const double* target = builder.problem.target
    cdef Py_ssize_t i
    if bud.depth >= rules.max_depth or bud.rows.count < rules.min_split_rows:
        return False
    for i in range(1, bud.rows.count):
        if target[rows[i]] != target[rows[0]]:
            return bud.weight >= 2 * rules.min_leaf_weight
    return False


cdef inline uint32_t* spare_for(const Builder* builder, const Bud* bud) noexcept nogil:
    """Room for the bud's rows or its passengers, which no other bud's room overlaps."""
    return builder.spare + bud.rows.start + bud.passengers.start


cdef bint prepare(Builder* builder, Splitter* splitter, Bud* bud) noexcept nogil:
    """Find the bud's split and partition its rows, or learn that it is a leaf."""
    cdef uint32_t* rows = builder.rows + bud.rows.start
    cdef Py_ssize_t n_left
    cdef int count_rows
    if not may_split(builder, bud):
        return False
    for count_rows in range(2):
        if not find_split(splitter, rows, bud, count_rows):
            return False
        n_left = partition(
            builder, splitter.n_threads, &bud.split, rows, spare_for(builder, bud), bud.rows.count,
            builder.problem.rules.min_leaf_rows,
        )
        if n_left >= 0:
            bud.n_left = n_left
            return True
    return False


cdef inline void drop_histograms(Bud* bud) noexcept nogil:
    if bud.histograms:
        free(bud.histograms)
        bud.histograms = NULL


cdef void make_leaf(Builder* builder, Bud* bud) noexcept nogil:
    cdef const uint32_t* rows = NULL if builder.shared else builder.rows + bud.rows.start
    cdef double value = leaf_value(&builder.problem, rows, bud)
    builder.draft[bud.slot] = Draft(value, 0, 0, 0, bud.rows, bud.passengers)
    drop_histograms(bud)


cdef void give_histograms(Builder* builder, Splitter* splitter, Bud* bud) noexcept nogil:
    """If there is no memory for them, the search sums a few features at a time instead."""
    bud.histograms = <double*>malloc(builder.problem.n_features * sizeof(double) * HISTOGRAM)
    if bud.histograms:
        fill_histograms(splitter, builder.rows + bud.rows.start, bud)


cdef void branch(
    Builder* builder, Splitter* splitter, Bud* bud, Bud* small, Bud* large
) noexcept nogil:
    """Turn a prepared bud into a node and two buds."""
    cdef const Split* split = &bud.split
    cdef bint left_is_small = bud.n_left <= bud.rows.count // 2
    cdef Bud* left = small if left_is_small else large
    cdef Bud* right = large if left_is_small else small
    cdef Span rows = bud.rows, passengers = bud.passengers
    cdef const Problem* problem = &builder.problem
    cdef uint32_t n_left = 0
    if passengers.count:
        n_left = partition(
            builder, splitter.n_threads, split, builder.passengers + passengers.start,
            spare_for(builder, bud), passengers.count, 0,
        )
    left.rows = Span(rows.start, bud.n_left)
    right.rows = Span(rows.start + bud.n_left, rows.count - bud.n_left)
    left.passengers = Span(passengers.start, n_left)
    right.passengers = Span(passengers.start + n_left, passengers.count - n_left)
    left.depth = right.depth = bud.depth + 1
    left.slot = bud.slot + 1
    right.slot = left.slot + slots_for(&problem.rules, bud.n_left, left.depth)
    left.key, right.key = scramble(bud.key - 1), scramble(bud.key - 2)
    left.sum, right.sum = split.left_sum, bud.sum - split.left_sum
    left.weight, right.weight = split.left_weight, bud.weight - split.left_weight
    left.histograms = right.histograms = NULL
    builder.draft[bud.slot] = Draft(
        split.threshold, split.gain, 2 * split.feature + 2 - split.missing_left, right.slot,
        rows, passengers,
    )

    # Only the smaller child is summed. The larger is what remains of the parent.
    if bud.histograms and large.rows.count > FEW_ROWS and large.depth < problem.rules.max_depth:
        give_histograms(builder, splitter, small)
    if small.histograms == NULL:
        drop_histograms(bud)
        return
    large.histograms, bud.histograms = bud.histograms, NULL
    large.sum = bud.sum - small.sum
    large.magnitude, large.noise = bud.magnitude - small.magnitude, bud.noise
    if large.magnitude * MAX_CANCELLATION < large.noise:
        fill_histograms(splitter, builder.rows + large.rows.start, large)
    else:
        subtract(large.histograms, small.histograms, <Py_ssize_t>problem.n_features * HISTOGRAM)


cdef inline void subtract(double* total, const double* part, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        total[i] -= part[i]


cdef inline bint is_stopped(Builder* builder, int thread, const Bud* bud) noexcept nogil:
    return bud.rows.count > FEW_ROWS // 4 and interrupted(
        builder.watch, thread, 10.0 * bud.rows.count * builder.problem.n_features
    )


# ------------------------------------------------------------------ orders of growth

cdef void grow_depth_first(
    Builder* builder, Splitter* splitter, int thread, Bud bud, Py_ssize_t* n_waiting
) noexcept nogil:
    """With `n_waiting`, small subtrees are set aside for the threads to share.

    Only the smaller child recurses, which bounds the stack and the live histograms by log(rows).
    """
    cdef Bud small, large
    cdef Py_ssize_t few = 0
    if n_waiting:
        few = min(<Py_ssize_t>SUBTREE_ROWS, builder.problem.bins.X.n_rows // 4)
    while True:
        if bud.rows.count <= few:
            builder.waiting[n_waiting[0]] = bud
            n_waiting[0] += 1
            if n_waiting[0] == MAX_WAITING:
                grow_waiting(builder, n_waiting)
            return
        if is_stopped(builder, thread, &bud) or not prepare(builder, splitter, &bud):
            make_leaf(builder, &bud)
            return
        branch(builder, splitter, &bud, &small, &large)
        grow_depth_first(builder, splitter, thread, small, n_waiting)
        bud = large


cdef void grow_subtree(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef Builder* builder = <Builder*>context
    grow_depth_first(builder, builder.splitters + thread, thread, builder.waiting[index], NULL)


cdef void grow_waiting(Builder* builder, Py_ssize_t* n_waiting) noexcept nogil:
    cdef Bud* buds = builder.waiting
    cdef Py_ssize_t i, j
    for i in range(n_waiting[0]):  # the largest first, so that the threads finish together
        for j in range(i + 1, n_waiting[0]):
            if buds[j].rows.count > buds[i].rows.count:
                buds[i], buds[j] = buds[j], buds[i]
    run_tasks(grow_subtree, builder, n_waiting[0], builder.n_threads)
    n_waiting[0] = 0


cdef void grow_best_first(Builder* builder, Splitter* splitter, Bud root) noexcept nogil:
    """Split the bud of the greatest gain until the leaves reach their limit."""
    cdef Bud* heap = builder.waiting
    cdef Bud[2] fresh
    cdef Bud best
    cdef Py_ssize_t size = 0, n_leaves = 1, n_fresh = 1, i, at, child
    cdef bint full
    fresh[0] = root
    while True:
        full = n_leaves >= builder.problem.rules.max_leaves
        for i in range(n_fresh):
            if (
                full or is_stopped(builder, builder.thread, &fresh[i])
                or not prepare(builder, splitter, &fresh[i])
            ):
                make_leaf(builder, &fresh[i])
                continue
            if size >= MAX_WAITING:
                drop_histograms(&fresh[i])
            at, size = size, size + 1
            while at > 0 and heap[(at - 1) // 2].split.gain < fresh[i].split.gain:
                heap[at] = heap[(at - 1) // 2]
                at = (at - 1) // 2
            heap[at] = fresh[i]
        if full or size == 0:
            break
        best, size, at, child = heap[0], size - 1, 0, 1
        while child < size:
            child += child + 1 < size and heap[child + 1].split.gain > heap[child].split.gain
            if heap[child].split.gain <= heap[size].split.gain:
                break
            heap[at] = heap[child]
            at, child = child, 2 * child + 1
        heap[at] = heap[size]
        branch(builder, splitter, &best, &fresh[0], &fresh[1])
        n_leaves, n_fresh = n_leaves + 1, 2
    for i in range(size):
        rejoin(builder, &heap[i])
        make_leaf(builder, &heap[i])


cdef void rejoin(Builder* builder, const Bud* bud) noexcept nogil:
    """Merge the two sides of a prepared bud back into ascending order."""
    cdef uint32_t* rows = builder.rows + bud.rows.start
    cdef uint32_t* lefts = spare_for(builder, bud)
    cdef Py_ssize_t i = 0, j = bud.n_left
    cdef bint from_left
    memcpy(lefts, rows, bud.n_left * sizeof(uint32_t))
    while i < bud.n_left and j < bud.rows.count:
        from_left = lefts[i] < rows[j]
        rows[i + j - bud.n_left] = min(lefts[i], rows[j])
        i += from_left
        j += 1 - from_left
    memcpy(rows + i + j - bud.n_left, lefts + i, (bud.n_left - i) * sizeof(uint32_t))


cdef void grow(
    Builder* builder, const Problem* problem, uint32_t n_rows, uint32_t n_passengers, uint64_t key
) noexcept nogil:
    """Draft a tree for the first rows of builder.rows and builder.passengers."""
    cdef Splitter* splitter = builder.splitters + (builder.n_threads if builder.shared else 0)
    cdef Rules* rules = &builder.problem.rules
    cdef Py_ssize_t n_waiting = 0, i
    cdef Bud root
    builder.problem = problem[0]
    for i in range(builder.n_threads + builder.shared):
        builder.splitters[i].problem = &builder.problem
    splitter.n_threads = builder.n_threads
    memset(&root, 0, sizeof(root))
    root.rows, root.passengers, root.key = Span(0, n_rows), Span(0, n_passengers), scramble(key)

    # Keeping every feature's histogram pays if most are searched, and must not dwarf the data.
    if (
        n_rows > FEW_ROWS
        and 3 * <Py_ssize_t>rules.features_per_split > problem.n_features
        and (problem.n_features <= 256 or n_rows >= 16 * HISTOGRAM)
    ):
        give_histograms(builder, splitter, &root)
    if root.histograms == NULL:
        add_up(problem, builder.rows, &root)

    builder.weight = root.weight
    rules.min_split_rows = max(rules.min_split_rows, 2 * rules.min_leaf_rows)
    rules.min_gain = max(rules.min_gain, rules.min_gain_per_weight * root.weight)
    rules.min_leaf_weight = max(
        rules.min_leaf_weight, rules.min_leaf_share * root.weight,
        DBL_MIN if problem.weight else <double>rules.min_leaf_rows,
    )
    if rules.max_leaves:
        grow_best_first(builder, splitter, root)
    elif builder.shared:
        grow_depth_first(builder, splitter, builder.thread, root, &n_waiting)
        grow_waiting(builder, &n_waiting)
    else:
        grow_depth_first(builder, splitter, builder.thread, root, NULL)


cdef void add_up(const Problem* problem, const uint32_t* rows, Bud* root) noexcept nogil:
    cdef double weight, total = 0, total_weight = 0
    cdef Py_ssize_t i
    for i in range(root.rows.count):
        weight = problem.weight[rows[i]] if problem.weight else 1
        total += weight * (problem.target[rows[i]] - problem.centre)
        total_weight += weight
    root.sum, root.weight = total, total_weight


cdef void list_leaves(Builder* builder) noexcept nogil:
    cdef uint32_t* stack = builder.spare
    cdef Py_ssize_t height = 1, slot
    stack[0], builder.n_leaves = 0, 0
    while height:
        height -= 1
        slot = stack[height]
        while builder.draft[slot].column:
            stack[height] = builder.draft[slot].right
            height, slot = height + 1, slot + 1
        builder.leaves[builder.n_leaves] = slot
        builder.n_leaves += 1


cdef Tree finish(Builder* builder, double scale, double* gains) noexcept nogil:
    """The draft, packed, with leaves times `scale`. Adds to each feature's gain.

    Its nodes are NULL if memory ran out.
    """
    cdef const Draft* draft = builder.draft
    cdef Py_ssize_t n_slots = slots_for(&builder.problem.rules, draft[0].rows.count, 0)
    cdef Tree tree = Tree(<Node*>malloc(n_slots * sizeof(Node)), 1, 0)
    cdef uint32_t* stack = builder.spare
    cdef Py_ssize_t height = 1, at, slot, depth
    cdef void* trimmed
    if tree.nodes == NULL:
        return tree
    # Until its turn comes, a node holds its depth and its slot.
    tree.nodes[0], stack[0] = Node(0, 0, 0), 0
    while height:
        height -= 1
        at = stack[height]
        depth, slot = tree.nodes[at].column, tree.nodes[at].child
        if draft[slot].column == 0:
            tree.nodes[at] = Node(draft[slot].value * scale, 0, at)
            tree.depth = max(tree.depth, depth)
            continue
        gains[(draft[slot].column - 1) // 2] += draft[slot].gain
        tree.nodes[at] = Node(draft[slot].value, draft[slot].column, tree.n_nodes)
        tree.nodes[tree.n_nodes] = Node(0, depth + 1, slot + 1)
        tree.nodes[tree.n_nodes + 1] = Node(0, depth + 1, draft[slot].right)
        stack[height], stack[height + 1] = tree.n_nodes + 1, tree.n_nodes
        height += 2
        tree.n_nodes += 2
    trimmed = realloc(tree.nodes, tree.n_nodes * sizeof(Node))
    if trimmed:
        tree.nodes = <Node*>trimmed
    return tree
