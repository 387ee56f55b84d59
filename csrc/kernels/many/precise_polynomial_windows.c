/* Moving polynomials in double-double. */
enum { IS_POLYNOMIAL = 1 };

#include "precise.h"
#include "windows.h"

const lsq_window_kernels KERNEL_TABLE(lsq_precise_polynomial_windows) = WINDOW_KERNELS;
