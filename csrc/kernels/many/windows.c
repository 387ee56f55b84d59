/* Moving windows in plain doubles. */
enum { IS_POLYNOMIAL = 0 };

#include "plain.h"
#include "windows.h"

const lsq_window_kernels KERNEL_TABLE(lsq_windows) = WINDOW_KERNELS;
