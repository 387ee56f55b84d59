"""What the linear calls do once each has said how it reads its data and lays it out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar, cast

from lsqcore._inputs.parts import is_complex
from lsqcore._inputs.sources import ComplexError
from lsqcore._inputs.tables import Options
from lsqcore._layouts.layout import run
from lsqcore._methods.method import Method
from lsqcore._results.fit import Fit
from lsqcore._types import Data

if TYPE_CHECKING:
    from lsqcore._api.complex_data import LayOut, Read

F = TypeVar("F", bound=Fit)


def fit_any(
    read: "Read",
    lay_out: "LayOut",
    arguments: Sequence[Data],
    rows: Options,
    method: Method,
    kind: type[F],
) -> F:
    """Real data gives a fit of this `kind`, and complex data a `ComplexFit`."""
    try:
        problem = read(*arguments, rows)
    except ComplexError:
        if not any(map(is_complex, arguments)):
            raise
    else:
        return run(lay_out(*problem, 1), method, kind)
    from lsqcore._api.complex_data import fit_complex

    return cast(F, fit_complex(read, lay_out, arguments, rows, method, kind))
