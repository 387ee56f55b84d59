"""What an earlier release stored opens whole. If this fails, mend the code and not the files."""

import importlib
import pickle
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stored.examples import EXAMPLES, FOLDER, read

from lsqcore import _storage
from lsqcore._storage import kinds, migrations, state, steps


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*.pickle")))
def test_a_stored_object_gives_what_it_gave(name):
    stored, expected = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    found = read(pickle.loads(stored), *EXAMPLES[name][1:])
    for key, value in expected.items():
        if value.dtype.kind in "fc":
            assert_allclose(found[key], value, rtol=1e-9, atol=1e-12, err_msg=key)
        else:
            assert_array_equal(found[key], value, err_msg=key)


def test_every_stored_type_has_an_example(monkeypatch):
    for module in kinds.LAZY_MODULES.values():
        importlib.import_module(module)
    opened, restore = set(), _storage.restore

    def note_kind(version, kind, fields):
        thing = restore(version, kind, fields)
        opened.add(type(thing))
        return thing

    monkeypatch.setattr(_storage, "restore", note_kind)
    monkeypatch.setattr(state, "restore", note_kind)
    note_kind.__module__, note_kind.__qualname__ = "lsqcore._storage", "restore"
    for make, *_ in EXAMPLES.values():
        pickle.loads(pickle.dumps(make()))
    assert opened == set(state.CLASSES.values())


def test_steps_run_in_order_and_only_on_older_formats(monkeypatch):
    steps._load_steps()
    monkeypatch.setattr(steps, "_steps", {})

    @migrations.migration(1, "header")
    def rename(kind, fields):
        fields["variables"] = fields.pop("names")
        return "schema"

    @migrations.migration(1, "header")
    def add_levels(kind, fields):
        fields["levels"] = {fields["variables"][0]: ("a", "b")}

    assert _storage.restore(1, "header", {"_names": ("u",)}).levels == {"u": ("a", "b")}
    with pytest.raises(ValueError, match="newer lsqcore"):
        _storage.restore(2, "header", {"names": ("u",)})


@pytest.mark.parametrize("name", ["accumulator", "bases", "bayes", "groups", "lu", "stack"])
def test_it_opens_before_anything_is_imported(name):
    code = "import pickle, sys; pickle.loads(pickle.load(sys.stdin.buffer)[0])"
    stored = (FOLDER / f"{name}.pickle").read_bytes()
    subprocess.run([sys.executable, "-c", code], input=stored, check=True)
