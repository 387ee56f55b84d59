import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "compare_models.py"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs the example, and returns each model's error."""

    def errors(*arguments):
        plot = tmp_path / "models.png"
        arguments = [*map(str, arguments), "--folds", "2", "--plot", str(plot)]
        monkeypatch.setattr(sys, "argv", [str(EXAMPLE), *arguments])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        assert plot.stat().st_size > 1000
        rows = [line.split() for line in capsys.readouterr().out.splitlines()[-7:]]
        return {row[0]: float(row[1]) for row in rows}

    plt.switch_backend("agg")
    yield errors
    plt.close("all")


def test_diabetes(run):
    errors = run()
    assert errors.keys() == {"linear", "polynomial", "lasso", "forest", "boosting", "SVR", "MLP"}
    assert 2800 < errors["linear"] < 3300


def test_a_table_with_text_gaps_and_odd_names(run, tmp_path):
    x = np.random.default_rng(0).normal(size=300)
    table = pd.DataFrame({"id": [f"row {i}" for i in range(300)], "kind": ["a", "b"] * 150, "x": x})
    table["$\\cost$"] = x**2 + (table["kind"] == "a")
    table.loc[0, "x"] = table.loc[1, "$\\cost$"] = np.nan
    table.to_csv(tmp_path / "table.csv", index=False)
    errors = run(tmp_path / "table.csv", "$\\cost$")
    assert errors["polynomial"] < 0.01 * errors["linear"]
    with pytest.raises(SystemExit):
        run(tmp_path / "table.csv", "absent")


def test_a_word_among_numbers_stops_it(run, tmp_path, capsys):
    table = pd.DataFrame({"rate": [1, 2, "#DIV/0!", 4, 5], "y": range(5)})
    table.to_csv(tmp_path / "table.csv", index=False)
    with pytest.raises(SystemExit):
        run(tmp_path / "table.csv", "y")
    assert "'#DIV/0!' among numbers, in row 2" in capsys.readouterr().err


def test_trees_beat_lines_on_bike_rentals(run, reference_data, tmp_path):
    pd.read_csv(reference_data / "bike_sharing_hour.csv")[::5].to_csv(
        tmp_path / "bikes.csv", index=False
    )
    errors = run(tmp_path / "bikes.csv", "cnt", "--drop", "casual", "registered")
    assert max(errors["forest"], errors["boosting"]) < errors["linear"] / 3
