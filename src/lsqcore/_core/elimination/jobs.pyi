from enum import IntEnum

class Operation(IntEnum):
    SOLVE = 0
    SOLVE_DEFINITE = 1
    SOLVE_TRIANGULAR = 2
    CHOLESKY = 3
    QR = 4
    DETERMINANT = 5
    LOG_DETERMINANT = 6
