import logging

import pytest

import halfmove
from halfmove.reporting import report as reporting
from halfmove.runtime import memoization
from halfmove.runtime.memoization import memoize_result


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "halfmove-cache"


def test_memoize_result_computes_once_and_replays_warnings(caplog):
    assert memoize_result("games", 1, lambda: logging.getLogger("halfmove").warning("Few games.") or "first") == "first"
    assert memoize_result("games", 1, lambda: "second") == "first"
    assert caplog.messages == ["Few games."] * 2
    assert [memoize_result(*key, lambda: "new") for key in [("games", 2), ("others", 1), (None, 1)]] == ["new"] * 3


def test_memoize_result_ignores_bad_signature_and_evicts_old_entries(cache, monkeypatch):
    memoize_result("games", 1, lambda: "first")
    (entry_path,) = (cache / "results").iterdir()
    entry_path.write_bytes(entry_path.read_bytes().replace(b"first", b"other"))
    assert memoize_result("games", 1, lambda: "again") == "again"
    monkeypatch.setattr(memoization, "MAX_CACHE_ENTRIES", 2)
    for cache_key in range(5):
        memoize_result("games", cache_key, str)
    assert len(list((cache / "results").iterdir())) == 2
    halfmove.cache(clear=True)
    assert not (cache / "results").exists()


def test_report_recomputes_only_when_games_or_options_change(tmp_path, monkeypatch):
    runs = []
    run_studies = reporting._run_studies
    monkeypatch.setattr(reporting, "_run_studies", lambda *arguments: runs.append(1) or run_studies(*arguments))

    def render_report(name, **options):
        return halfmove.report(tmp_path / "g.pgn", tmp_path / name, studies="overview", **options).path.read_bytes()

    halfmove.simulate(tmp_path / "g.pgn", games=50, players=6)
    first_page = render_report("a.html")
    assert render_report("b.html") == first_page and len(runs) == 1
    assert render_report("c.html", speed="blitz") != first_page
    halfmove.simulate(tmp_path / "g.pgn", games=50, players=6, seed=1)
    assert render_report("d.html") != first_page and len(runs) == 3
