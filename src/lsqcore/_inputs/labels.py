"""Group labels of any kind, as the rows of each distinct one."""

from typing import Any, NamedTuple

import numpy as np

from lsqcore._core.data.labels import code_by_bytes, code_objects, count_codes, sort_rows
from lsqcore._inputs import frames
from lsqcore._inputs.containers import bare, carries_meaning, is_instance
from lsqcore._inputs.matching import as_time
from lsqcore._inputs.sources import extremes
from lsqcore._types import Array, Data, Flags, Missing

#: Whole numbers are their own codes if they span no more than this, or than the number of rows.
_SHORT_SPAN = 1 << 16
_MISSING, _MASKED = -1, -2


class _NoLabelError(Exception):
    """Its message has {name} where the argument's name goes."""


class Grouping(NamedTuple):
    #: Distinct, and sorted.
    labels: Array
    #: The rows of label i are rows[bounds[i]:bounds[i + 1]], in their order. None if all the
    #: rows are in that order already.
    rows: Array | None
    bounds: Array


class CodedLabels(NamedTuple):
    """Row i has the label at place codes[i] - lowest."""

    codes: Array
    lowest: int
    #: For each place, its label's position among `labels`, or else _MISSING or _MASKED.
    ranks: Array
    #: Sorted. Some may have no rows.
    labels: Array


def group_rows(groups: Data, n_rows: int, missing: Missing) -> Grouping:
    """Rows whose label is masked, or missing and to be dropped, are in no group."""
    if (values := frames.plain_series(groups)) is not None and values.dtype.kind == "i":
        groups = values
    if (grouping := _in_runs(groups, n_rows)) is not None:
        return grouping
    coded = code_labels(groups, n_rows, "groups")
    counts, in_order = count_codes(coded.codes, coded.lowest, len(coded.ranks))
    unknown = coded.ranks == _MISSING
    if missing != "drop" and counts[unknown].any():
        row = np.argmax(unknown[coded.codes.astype(np.intp) - coded.lowest])
        raise ValueError(
            f"groups is missing at row {row}. Pass missing='drop' to leave out such rows"
        )
    kept = coded.ranks >= 0
    if len(coded.labels) < kept.sum():  # several spellings of one label, such as 0.0 and -0.0
        codes = coded.ranks[coded.codes.astype(np.intp) - coded.lowest].clip(-1)
        coded = CodedLabels(codes, -1, np.arange(-1, len(coded.labels)), coded.labels)
        (counts, in_order), kept = count_codes(codes, -1, len(coded.ranks)), coded.ranks >= 0
    present = counts.nonzero()[0]
    ranks = np.where(kept, coded.ranks, len(kept))[present]
    order = ranks.argsort(kind="stable")
    edges = np.zeros(len(present) + 1, np.intp)
    counts[present[order]].cumsum(out=edges[1:])
    n_groups, rows = np.count_nonzero(kept[present]), None
    if not (in_order and (ranks[1:] >= ranks[:-1]).all()):
        counts[present[order]] = edges[:-1]
        rows = sort_rows(coded.codes, coded.lowest, counts)
    return Grouping(coded.labels[ranks[order[:n_groups]]], rows, edges[: n_groups + 1])


def _in_runs(labels: Data, n_rows: int) -> Grouping | None:
    """For an array of whole numbers that never fall, as those of sorted data are."""
    if not (type(labels) is np.ndarray and labels.shape == (n_rows,) and labels.dtype.kind == "i"):
        return None
    if not n_rows or sorted(sample := labels[:: n_rows // 16 + 1].tolist()) != sample:
        return None
    is_bound = np.ones(n_rows + 1, bool)
    np.not_equal(labels[1:], labels[:-1], out=is_bound[1:-1])
    distinct = labels[(bounds := is_bound.nonzero()[0])[:-1]]
    falls = np.count_nonzero(distinct[1:] < distinct[:-1])
    return None if falls else Grouping(distinct, None, bounds)


def code_labels(labels: Data, n_rows: int, name: str) -> CodedLabels:
    try:
        return _code_column(labels, n_rows, name)
    except _NoLabelError as error:
        raise TypeError(str(error).replace("{name}", name)) from None


def _code_column(groups: Data, n_rows: int, name: str) -> CodedLabels:
    if type(groups) is np.ndarray and groups.shape == (n_rows,):
        return _code_array(groups)
    if is_instance(groups, "pandas", "MultiIndex"):
        groups = groups.to_frame(index=False, name=range(groups.nlevels))
    column = frames.as_frame_or_series(groups, name)
    if column is not None and (keys := _keys_of(column)) is not None:
        return _combined([_code_column(key, n_rows, name) for key in keys])
    if column is None and isinstance(groups, list | tuple) and not carries_meaning(groups):
        column = _from_items(groups)
    elif column is None:
        column = np.asanyarray(bare(groups, name))
    if column.shape != (n_rows,):
        raise ValueError(
            f"{name} must have one label for each of the {n_rows} rows, not {column.shape}"
        )
    if isinstance(column, np.ndarray):
        return _code_array(column)
    if frames.is_pandas(column, "Series"):
        return _code_pandas(column)
    return _code_narwhals(column)


def _keys_of(column: Any) -> list[Data] | None:
    """The columns of a frame or of a series of structs, or None for one column of labels."""
    if frames.is_pandas(column, "Series"):
        return None
    if frames.is_pandas(column, "DataFrame"):
        keys = [key for _, key in column.items()]
    elif not frames.is_series(column):
        keys = [key.to_native() for key in column.iter_columns()]
    elif hasattr(column.dtype, "fields"):
        keys = [column.struct.field(field.name).to_native() for field in column.dtype.fields]
    else:
        return None
    if not keys:
        raise ValueError("groups has no columns")
    return keys


def _combined(keys: list[CodedLabels]) -> CodedLabels:
    """A tuple for each combination that occurs, sorted by its first label, then its second."""
    if len(keys) == 1:
        return keys[0]
    ranks = np.array([key.ranks[key.codes.astype(np.intp) - key.lowest] for key in keys])
    gaps = ranks.min(axis=0).clip(max=0)  # masked comes before missing
    ranks, codes = ranks[:, gaps == 0], np.zeros(np.count_nonzero(gaps == 0), np.intp)
    for key, own in zip(keys, ranks, strict=True):  # renumbered each time, so as not to overflow
        pairs = _code_array(codes * len(key.labels) + own)
        places = pairs.codes.astype(np.intp) - pairs.lowest
        occurs = np.zeros(len(pairs.labels), bool)
        occurs[codes := pairs.ranks[places]] = True
        codes = (occurs.cumsum() - 1)[codes]
    count = np.count_nonzero(occurs)
    examples = np.empty(count, np.intp)
    examples[codes] = np.arange(len(codes))
    parts = [label_items(key.labels[own[examples]]) for key, own in zip(keys, ranks, strict=True)]
    gaps[gaps == 0] = codes
    labels = np.fromiter(zip(*parts, strict=True), object, count)
    return CodedLabels(gaps, _MASKED, np.arange(_MASKED, count), labels)


def label_items(labels: Array) -> list[Any]:
    """NumPy's `tolist` would turn times in nanoseconds into whole numbers."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def _from_items(items: Any) -> Array:
    """NumPy would turn mixed labels into text, and tuples into rows."""
    objects = np.fromiter(items, object, len(items))
    kinds = set(map(type, items))
    if len(kinds) != 1 or not issubclass(kind := kinds.pop(), int | float | np.generic):
        return objects
    plain = np.array(items)
    return plain if plain.dtype.kind == np.dtype(kind).kind else objects


def _with_nulls(codes: Array, labels: Array, is_sorted: bool) -> CodedLabels:
    """For codes among distinct labels, with -1 for a missing one."""
    ranks = np.arange(len(labels))
    if not is_sorted:
        labels, ranks = _sort(labels)
    return CodedLabels(codes, -1, np.append(_MISSING, ranks), labels)


def _code_pandas(column: Any) -> CodedLabels:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _code_array(column.to_numpy())
    if frames.is_categorical(column):
        return _with_nulls(column.cat.codes.to_numpy(), _plain(column.cat.categories), True)
    # Python orders the times of one zone by their clocks, which repeat an hour in autumn.
    is_zoned = getattr(column.dtype, "tz", None) is not None
    codes, labels = column.factorize(sort=is_zoned)
    return _with_nulls(codes, _plain(labels), is_zoned)


def _code_narwhals(column: Any) -> CodedLabels:
    if not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        codes, labels = frames.codes_of(column)
        return _with_nulls(codes, _from_objects(labels), True)
    if zone := getattr(column.dtype, "time_zone", None):
        coded = _code_narwhals(column.dt.convert_time_zone("UTC").dt.replace_time_zone(None))
        return coded._replace(labels=_in_zone(coded.labels, zone, column))
    if not column.null_count():
        return _code_array(column.to_numpy())
    # Nulls would turn whole numbers into floats, which cannot tell large ones apart.
    return _with_gaps(column.drop_nulls().to_numpy(), column.is_null().to_numpy(), _MISSING)


def _in_zone(instants: Array, zone: str, like: Any) -> Array:
    import narwhals

    column = narwhals.new_series("", instants, backend=like.implementation)
    labels = column.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).to_list()
    if len({as_time(label)[0] for label in labels}) < len(labels):
        raise ValueError("zoned labels lie under a microsecond apart: drop their zone")
    return np.fromiter(labels, object, len(labels))


def _with_gaps(values: Array, gaps: Flags, rank: int) -> CodedLabels:
    """For the values of the rows that are not gaps."""
    known = _code_array(values)
    codes = np.full(len(gaps), len(known.ranks), np.intp)
    codes[~gaps] = known.codes.astype(np.intp) - known.lowest
    return CodedLabels(codes, 0, np.append(known.ranks, rank), known.labels)


def _plain(index: Any) -> Array:
    labels = frames.labels_of(index)
    return _from_objects(labels.tolist()) if labels.dtype.kind == "O" else labels


def _from_objects(labels: list[Any]) -> Array:
    """Text as a text array, unless that would cut it or pad it beyond reason."""
    if labels and all(isinstance(label, str) for label in labels):
        longest = max(map(len, labels))
        if longest <= 256 and not any(label.endswith("\0") for label in labels):
            return np.array(labels, str)
    return _from_items(labels)


def _code_array(values: Array) -> CodedLabels:
    if np.ma.isMaskedArray(values):
        hidden = np.ma.getmaskarray(values)
        return _with_gaps(np.ma.getdata(values)[~hidden], hidden, _MASKED)
    kind = values.dtype.kind
    if kind == "i" and values.dtype.isnative and values.flags.aligned and len(values):
        lowest, highest = extremes(values)
        if (span := highest - lowest + 1) <= max(len(values), _SHORT_SPAN):
            ranks = np.arange(span)
            return CodedLabels(values, lowest, ranks, (ranks + lowest).astype(values.dtype))
    if kind in "OT":
        try:
            codes, distinct = code_objects(values)
        except TypeError as error:
            raise _NoLabelError(f"{{name}} holds a value that cannot be a label: {error}") from None
        known = np.array([not _is_missing(label) for label in distinct], bool)
        labels = _from_objects([label for label in distinct if not _is_missing(label)])
    elif kind in "biufmMSU":
        codes, labels = code_by_bytes(values)
        known = labels == labels
        labels = labels[known]
    else:
        raise _NoLabelError(
            f"{{name}} must hold numbers, text, times or categories, not {values.dtype}"
        )
    ranks = np.full(len(known), _MISSING)
    labels, ranks[known] = _sort(labels)
    return CodedLabels(codes, 0, ranks, labels)


def _is_missing(label: Any) -> bool:
    return label is None or type(label).__name__ in ("NAType", "NaTType") or bool(label != label)


def _sort(labels: Array) -> tuple[Array, Array]:
    try:
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise _NoLabelError(f"the labels in {{name}} cannot be sorted: {error}") from None
