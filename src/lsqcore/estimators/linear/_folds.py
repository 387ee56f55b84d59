"""The base of the regressors that choose a penalty on folds."""

from typing import Any, Self

from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from lsqcore._types import Data
from lsqcore.estimators.linear._regressor import LinearRegressor


class CrossValidated(LinearRegressor):
    """Its `_solve` also takes `for_split`, the splitter's keywords."""

    _least_rows = 2
    cv: Any

    def fit(self, X: Data, y: Data, sample_weight: Data = None, **params: Any) -> Self:
        """Choose the penalty and fit. With metadata routing on, `params` go to the splitter."""
        if params and not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"passing {', '.join(params)} to fit is only supported if "
                "enable_metadata_routing=True; set it with sklearn.set_config"
            )
        for_split = process_routing(self, "fit", **params).splitter.split if params else {}
        return self._fit(X, y, sample_weight, for_split=for_split)

    def _splitter(self) -> Any:
        if isinstance(self.cv, str | bytes):  # their `split` would pass for a splitter's
            raise ValueError(f"cv must be a number of folds, a splitter or splits, not {self.cv!r}")
        return check_cv(self.cv)

    def get_metadata_routing(self) -> Any:
        """What `fit` passes on, such as the `groups` of a `GroupKFold`."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        mapping = MethodMapping().add(caller="fit", callee="split")
        splitter = self.cv if hasattr(self.cv, "get_metadata_routing") else None
        return router.add(splitter=splitter, method_mapping=mapping)
