/* The limit on threads, under the two names that threadpoolctl calls. As in OpenMP, a new limit
 * holds for the thread that sets it. */
#include "system.h"

static int default_limit = 1;
static THREAD_LOCAL int own_limit;

void lsq_set_default_limit(int n_threads) { default_limit = n_threads; }
int lsq_limit(void) { return own_limit ? own_limit : default_limit; }

EXPORTED int omp_get_max_threads(void) { return lsq_limit(); }
EXPORTED void omp_set_num_threads(int n_threads) { own_limit = n_threads > 1 ? n_threads : 1; }
