"""What every algorithm shares: kernel sets, threads, Ctrl-C, BLAS and LAPACK."""
