/* Moving windows in double-double, for those where plain doubles lose digits. */
enum { IS_POLYNOMIAL = 0 };

#include "precise.h"
#include "windows.h"

const lsq_window_kernels KERNEL_TABLE(lsq_precise_windows) = WINDOW_KERNELS;
