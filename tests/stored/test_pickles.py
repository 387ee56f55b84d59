"""What an earlier release stored opens whole. If this fails, mend the code and not the files."""

import importlib
import pickle
import subprocess
import sys

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stored.examples import EXAMPLES, FOLDER, read

from lsqcore import _storage


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_stored_object_gives_what_it_gave(name):
    stored, expected = pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    found = read(pickle.loads(stored), *EXAMPLES[name][1:])
    for key, value in expected.items():
        if value.dtype.kind in "fc":
            assert_allclose(found[key], value, rtol=1e-9, atol=1e-12, err_msg=key)
        else:
            assert_array_equal(found[key], value, err_msg=key)


def test_every_stored_type_has_an_example(monkeypatch):
    for module in _storage._LAZY_MODULES.values():
        importlib.import_module(module)
    opened, restore = set(), _storage.restore

    def note_kind(version, kind, fields):
        opened.add(kind)
        return restore(version, kind, fields)

    monkeypatch.setattr(_storage, "restore", note_kind)
    for name in EXAMPLES:
        pickle.loads(pickle.loads((FOLDER / f"{name}.pickle").read_bytes())[0])
    assert opened == set(_storage._classes)


@pytest.mark.parametrize("name", ["accumulator", "bases", "bayes", "groups", "lu", "stack"])
def test_it_opens_before_anything_is_imported(name):
    code = "import pickle, sys; pickle.loads(pickle.load(sys.stdin.buffer)[0])"
    stored = (FOLDER / f"{name}.pickle").read_bytes()
    subprocess.run([sys.executable, "-c", code], input=stored, check=True)
