from enum import IntEnum

class Verdict(IntEnum):
    SOLVED = 0
    SINGULAR = 1
    NOT_FINITE = 2
    INTERRUPTED = 3
    NOT_DEFINITE = 4
