"""Sizes past which a call is refused before it allocates."""

MOST_COLUMNS = 1_000_000
#: The side of the triangle, whose memory grows with its square: 800 MB at this size.
LARGEST_TRIANGLE = 10_000
#: Members times coefficients squared, the size of their covariances: 800 GB.
MOST_VALUES_OF_MANY_FITS = 10**11
#: Groups or windows, times the rows that they are all evaluated at: 8 GB.
MOST_VALUES_OF_ALL_MEMBERS = 10**9
#: Windows times their length, where each must be fitted anew: some minutes of work.
MOST_ROWS_REFITTED = 10**11
#: The points of a dense `noise_cov`, whose factor takes 7 GB.
MOST_CORRELATED_POINTS = 30_000


def check_columns(n_rows: int, n_columns: int) -> None:
    if n_columns > MOST_COLUMNS:
        raise ValueError(f"{n_columns:,} columns are past the limit of {MOST_COLUMNS:,}")
    if min(n_rows, n_columns) > LARGEST_TRIANGLE:
        raise ValueError(
            f"{n_rows:,} rows by {n_columns:,} columns is past the limit: one of the two must "
            f"be at most {LARGEST_TRIANGLE:,}"
        )
