from enum import IntEnum

class Loss(IntEnum):
    SQUARED = 0
    HUBER = 1
    TUKEY = 2
    POISSON = 3
    BINOMIAL = 4
    GAMMA = 5

def loss_named(name: str) -> Loss: ...
def is_robust(loss: Loss) -> bool: ...
def redescends(loss: Loss) -> bool: ...
