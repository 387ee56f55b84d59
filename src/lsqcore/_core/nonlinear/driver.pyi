from enum import IntEnum

class Ending(IntEnum):
    CONVERGED = 0
    UNDETERMINED = 1
    OUT_OF_STEPS = 2
    STALLED = 3
    FLAT = 4
    BAD_START = 5
    BAD_DERIVATIVE = 6
    NO_USABLE_ROWS = 7
    BAD_DATA = 8
    STOPPED = 9
    UNFINISHED = 10
