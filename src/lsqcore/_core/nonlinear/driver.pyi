from enum import IntEnum

class Ending(IntEnum):
    CONVERGED = 0
    UNDETERMINED = 1
    RUNAWAY = 2
    OUT_OF_STEPS = 3
    STALLED = 4
    FLAT = 5
    BAD_START = 6
    BAD_DERIVATIVE = 7
    NO_USABLE_ROWS = 8
    BAD_DATA = 9
    STOPPED = 10
    UNFINISHED = 11
