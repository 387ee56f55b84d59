"""Which categories get a column.

Beside an intercept, the first category needs none. Without one, the first categorical column keeps
all of its own, which together make the constant. A penalty pulls each coefficient to zero, so there
every category has a column, or the first would be treated unlike the rest.
"""

from dataclasses import replace

from lsqcore._inputs.indicators import codes_behind, indicators, is_indicators
from lsqcore._inputs.schema import Schema
from lsqcore._inputs.tables import Dataset


def coded_for(schema: Schema, constant: str | None, penalised: bool) -> Schema:
    """`constant` is the categorical column that stands in for an intercept, if one must."""
    if not schema.levels:
        return schema
    complete = tuple(name for name in schema.levels if penalised or name == constant)
    if (complete, penalised) == (schema.complete, schema.penalised):
        return schema
    return replace(schema, complete=complete, penalised=penalised)


def recoded(data: Dataset, schema: Schema) -> Dataset:
    """The same data, with the indicators that this schema asks for."""
    old = data.table
    if schema.complete == old.schema.complete and schema.penalised == old.schema.penalised:
        return data
    inputs = list(old.inputs)
    places = [i for i, part in enumerate(inputs) if is_indicators(part)]
    for i, (name, levels) in zip(places, schema.levels.items(), strict=True):
        inputs[i] = indicators(codes_behind(inputs[i]), schema.first_level(name), len(levels))
    table = old.changed(inputs)
    table.schema = schema
    return data._replace(table=table)
