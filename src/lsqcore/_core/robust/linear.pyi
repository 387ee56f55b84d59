from lsqcore._core.robust.reweighting import Reweighted

class Linear(Reweighted):
    def forget_rounding(self) -> None: ...
