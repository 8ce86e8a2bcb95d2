"""Each exported function documents its contract, and its example runs."""

import doctest
import inspect
import re

import polars as pl
import pytest

import halfmove
from tools import public_api

FUNCTIONS = public_api.get_functions()


@pytest.fixture(scope="module")
def games():
    return halfmove.simulate(games=1500, players=12, days=30).games


@pytest.mark.parametrize("name", FUNCTIONS)
def test_docstring_documents_every_parameter_and_its_example_runs(name, games, tmp_path, monkeypatch):
    docstring = inspect.getdoc(FUNCTIONS[name])
    signature = inspect.signature(FUNCTIONS[name])
    assert set(signature.parameters) <= set(re.findall(r"(?m)^    \*{0,2}(\w+):", docstring))
    assert "\nReturns:" in docstring or "\nYields:" in docstring or signature.return_annotation is None
    assert "\nRaises:" in docstring

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    if "games.pgn" in docstring:
        halfmove.export(games, "games.pgn")
    namespace = {"halfmove": halfmove, "pl": pl, "games": games}
    example = doctest.DocTestParser().get_doctest(docstring, namespace, name, None, None)
    assert example.examples
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example).failed == 0
