from enum import IntEnum

class Outcome(IntEnum):
    SOLVED = 0
    DEFICIENT = 1
    NO_ROWS = 2
    BAD_VALUE = 3
    OVERFLOW = 4
    INTERRUPTED = 5
