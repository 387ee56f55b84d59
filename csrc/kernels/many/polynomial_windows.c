/* Moving polynomials in plain doubles. */
enum { IS_POLYNOMIAL = 1 };

#include "plain.h"
#include "windows.h"

const lsq_window_kernels KERNEL_TABLE(lsq_polynomial_windows) = WINDOW_KERNELS;
