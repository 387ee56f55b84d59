"""What a family adds to a fit: a link from the model's values to the mean, and a deviance."""

from typing import Any

import numpy as np

from lsqcore._inputs.columns import to_floats
from lsqcore._inputs.offsets import Offset
from lsqcore._results.extras import Extras, _present
from lsqcore._results.links import mean_of
from lsqcore._results.sites import Sites
from lsqcore._types import Data, Floats, Number


class Means(Extras):
    @property
    def family(self) -> str:
        """The `family` that was fitted."""
        return _present(self._solution.details.family)

    @property
    def deviance(self) -> Number:
        """For a family, twice the log-likelihood that it lacks of a perfect fit."""
        return _present(self._solution.details.deviance)

    @property
    def null_deviance(self) -> Number:
        """The deviance of a constant alone, with the fit's offset."""
        return _present(self._solution.details.null_deviance)

    @property
    def pearson_chi2(self) -> Number:
        """For a family, the sum of weights * (y - mean)² / variance: about `dof` for counts."""
        return _present(self._solution.details.pearson_chi2)

    @property
    def _title(self) -> str:
        family, title = self._solution.details.family, self._model.title
        if family is None:
            return title
        kind = "regression" if title == "Linear fit" else title[0].lower() + title[1:]
        return f"{family.title()} {kind}"

    def _predicted(self, sites: Sites, offset: Data) -> Any:
        return self._as_means(sites, sites.values(), offset)

    def _as_means(self, sites: Sites, rows: Floats, offset: Data) -> Any:
        """The model's values, laid out like `y`, with any offset and through any link."""
        values, axis = sites.arrange(rows), self._solution.axis
        return self._through_link(values, len(sites.points.shape), offset, axis)

    def _through_link(self, values: Any, point_axes: int, offset: Data, axis: int) -> Any:
        link = self._solution.details.link
        if offset is None:
            return values if link is None else mean_of(link, values)
        if link is None:
            raise TypeError("only a linear fit with a family takes offset=")
        shape, own = np.shape(values), Offset(offset)
        source = own.along(shape, axis) if point_axes == 1 < len(shape) else own.spread(shape)
        values = values + to_floats(source.apply(np.atleast_1d)).reshape(shape)
        if source.mask is not None:
            values = np.ma.masked_array(values, source.mask.copy())
        return mean_of(link, values)

    def _check_offset(self, offset: Data) -> None:
        """Without it predictions are rates, which observed values cannot be compared with."""
        if offset is None and self._solution.details.has_offset is not None:
            raise TypeError("this fit had an offset, so comparing it with y needs offset=")
