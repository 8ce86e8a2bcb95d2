"""Each name that a release's manual showed must still work as it did. The lists are copies, and never regenerated."""

import inspect
import pkgutil
import re
from pathlib import Path

import pytest

import halfmove
from halfmove.runtime.options import Options
from tools import public_api

RELEASES = sorted((Path(__file__).parent / "released").glob("*/names.md"))


def read_released_names(heading):
    """Return the names on each line under `heading` in every release's list."""
    sections = [re.search(rf"(?ms)^## {heading}$(.*?)(?=^## |\Z)", file.read_text("utf-8"))[1] for file in RELEASES]
    lines = [re.findall(r"`([^`]+)`", line) for section in sections for line in re.findall(r"(?m)^- .*", section)]
    assert lines
    return lines


def accepts_released_calls(function, released_signature):
    """Return whether every call that `released_signature` allowed binds to the same parameters and defaults."""
    exec(f"def old{released_signature[released_signature.index('(') :]}: ...", names := {})
    old = list(inspect.signature(names["old"]).parameters.values())
    new = {name: parameter for name, parameter in inspect.signature(function).parameters.items() if name != "self"}
    by_position = [parameter.name for parameter in old if parameter.kind == parameter.POSITIONAL_OR_KEYWORD]
    added = [parameter for name, parameter in new.items() if name not in {parameter.name for parameter in old}]
    return (
        [name for name, parameter in new.items() if parameter.kind == parameter.POSITIONAL_OR_KEYWORD][
            : len(by_position)
        ]
        == by_position
        and all(
            parameter.name in new and parameter.default in (parameter.empty, new[parameter.name].default)
            for parameter in old
        )
        and all(
            parameter.default is not parameter.empty or parameter.kind == parameter.VAR_KEYWORD for parameter in added
        )
    )


# Tuples of these records became frames with the same names as columns. CHANGELOG.md has the upgrade step.
NOW_FRAMES = {
    "forecast.Scored.by_rating": "forecast.result:RatingBand",
    "live.Scored.by_ply": "live.scoring:PlyMetrics",
    "lm.Scored.by_phase": "lm.scoring:PhaseScores",
    "lm.Scored.by_rating": "lm.scoring:BandScores",
    "odds.GameOdds.table": "odds.rating_gap.prediction:OutcomeProbabilities",
}


def find_result_class(path):
    if path in NOW_FRAMES:
        return pkgutil.resolve_name(f"halfmove.{NOW_FRAMES[path]}")
    classes = public_api.get_classes()
    if path in classes:
        return classes[path]
    outer, _, field = path.rpartition(".")
    (inner_type,) = public_api.find_dataclasses(public_api.get_attribute_types(find_result_class(outer))[field])
    return inner_type


def has_member(result_type, member):
    name = member.partition("(")[0]
    if name != member:
        return hasattr(result_type, name) and accepts_released_calls(getattr(result_type, name), member)
    return hasattr(result_type, name) or name in getattr(result_type, "__dataclass_fields__", ())


@pytest.mark.parametrize(
    ("function", "accepted"),
    [
        (lambda games, output=None, *, seed=0, **options: 0, True),
        (lambda games, output=None, more=1, *, scale=None, seed=0, **options: 0, True),
        (lambda games, output=None, **options: 0, False),
        (lambda games, output=None, *, seed=1, **options: 0, False),
        (lambda games, more=1, output=None, *, seed=0, **options: 0, False),
        (lambda games, *, output=None, seed=0, **options: 0, False),
        (lambda games, output=None, *, scale, seed=0, **options: 0, False),
        (lambda games, output=None, *, seed=0: 0, False),
    ],
)
def test_accepts_released_calls_allows_only_additions(function, accepted):
    assert accepts_released_calls(function, "train(games, output=None, *, seed=0, **options)") is accepted


def test_functions_accept_released_calls():
    functions = public_api.get_functions()
    lines = read_released_names("Functions")
    assert [
        signature
        for (signature,) in lines
        if not accepts_released_calls(functions[signature.partition("(")[0]], signature)
    ] == []


def test_options_remain():
    assert [name for (name,) in read_released_names("Options") if name not in Options.__annotations__] == []


def test_results_keep_their_members():
    results = [(path, find_result_class(path), members) for path, *members in read_released_names("Results")]
    assert [
        (path, member)
        for path, result_type, members in results
        for member in members
        if not has_member(result_type, member)
    ] == []


def test_commands_keep_their_flags():
    current_flags = {
        name: [flag for parameter in command.params for flag in parameter.opts + parameter.secondary_opts]
        for name, command in public_api.get_commands().items()
    }
    assert [
        (name, flag)
        for name, *flags in read_released_names("Commands")
        for flag in flags
        if flag not in current_flags[name]
    ] == []


@pytest.fixture(scope="module")
def games():
    return halfmove.simulate(games=60, players=4, days=3).games


def test_frames_keep_their_columns(games):
    for name, *columns in read_released_names("Columns"):
        assert set(columns) <= set(getattr(halfmove, name)(games).collect_schema()), name


def test_pages_keep_their_sections(games, tmp_path):
    for name, *sections in read_released_names("Sections"):
        if name == "report":
            section_ids = [
                section.id for section in halfmove.report(games, tmp_path / "report.html", studies=sections).sections
            ]
        else:
            section_ids = halfmove.player("sim-0001", games, tmp_path / "player.html").findings
        assert set(sections) <= set(section_ids), name
