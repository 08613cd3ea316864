import pytest
from support import simulated

import bayesreg as br
from bayesreg.cli import main


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    simulated("poisson").rename(columns=str.upper).to_csv("now.csv", sep=";", decimal=",", index=False)
    simulated("poisson", seed=1).to_csv("before.csv", index=False)
    br.Priors({"g": "normal(0, 2)"}).save("priors.toml")


def test_the_demo_prints_the_comparison_and_writes_one_page(tmp_path, capsys):
    before = set(tmp_path.iterdir())
    assert main(["demo"]) == 0
    (page,) = set(tmp_path.iterdir()) - before
    printed = capsys.readouterr()
    assert all(word in printed.out for word in ("ols", "bootstrap", "prior", "posterior", page.name))
    assert "warning" not in printed.err
    assert page.read_text(encoding="utf-8").count("<img") >= 6


def test_a_report_with_earlier_data_and_a_prior_file(tmp_path, capsys):
    options = [
        "--family",
        "poisson",
        "--earlier",
        "before.csv",
        "--widen",
        "2",
        "--priors",
        "priors.toml",
        "--seed",
        "3",
    ]
    assert main(["report", "now.csv", "y ~ x + g", *options]) == 0
    first = capsys.readouterr().out
    page = (tmp_path / "now-report.html").read_text(encoding="utf-8")
    assert "widened 2 times" in page
    assert "normal(0, 2)" in page
    assert main(["report", "now.csv", "y ~ x + g", *options]) == 0
    assert capsys.readouterr().out == first


@pytest.mark.parametrize(
    ("formula", "warning"), [("y ~ x + (1 | site)", ""), ("y ~ x + I(2 * x)", "classical fit is left out")]
)
def test_methods_without_an_answer_are_left_out(formula, warning, capsys):
    assert main(["report", "before.csv", formula, "-o", "page.html", "--seed", "1"]) == 0
    printed = capsys.readouterr()
    assert "posterior" in printed.out
    assert "ols" not in printed.out
    assert warning in printed.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.csv", "y ~ x"], "No such file"),
        (["before.csv", "y ~ sight"], "no column 'sight'"),
        (["before.csv", "y ~ x +"], "Expected a column"),
        (["before.csv", "y ~ x", "--family", "poison"], "Did you mean 'poisson'"),
        (["before.csv", "y ~ x", "--priors", "before.csv"], "not valid TOML"),
        (["before.csv", "y ~ x", "-o", "before.csv"], "one of the input files"),
        (["before.csv", "y ~ x", "--widen", "2"], "--earlier"),
    ],
)
def test_an_error_is_one_line_and_a_failing_exit(arguments, words, tmp_path, capsys):
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["report", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_so_is_a_mistaken_command(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["report", "before.csv"])
    assert len(capsys.readouterr().err.splitlines()) == 1
