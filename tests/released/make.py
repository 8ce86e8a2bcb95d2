"""Write a tiny store and models, with their predictions: `python tests/released/make.py DIRECTORY [NAME...]`.

Run it once for each new format version, naming the models that changed. Released directories never change.
"""

import json
import sys
import tempfile
from pathlib import Path

import halfmove

TEXT = "1.e4 e5 2.Nf3 {é} 1/2-1/2"
EXTRA_GAMES = """[Event "Every column"]
[Site "https://lichess.org/abcd1234"]
[White "Zoë"]
[Black "sim-0001"]
[WhiteTitle "FM"]
[Result "1/2-1/2"]
[Date "2024.03.01"]
[Round "2"]
[Variant "Chess960"]
[FEN "bqnbrkrn/pppppppp/8/8/8/8/PPPPPPPP/BQNBRKRN w KQkq - 0 1"]
[Annotator "none"]

1. e4 { [%eval 0.25] [%clk 0:01:00] } e5 { [%eval #-3] [%clk 0:00:59.5] } 1/2-1/2

[Event "Set aside"]

1. e5 *
"""


def compute_predictions(model, store):
    """Return the predictions of the saved `model` for the games in `store`, as numbers."""
    kind = json.loads((model / "card.json").read_bytes())["kind"]
    if kind == "tokenizer":
        return halfmove.tokenizer.encode(TEXT, model)
    column = {"lm": "p_played", "style": "probability"}.get(kind, "p_white")
    return getattr(halfmove, kind).score(store, model=model).predictions[column].head(60).round(6).to_list()


def main(directory, names):
    games = halfmove.simulate(games=4000, players=12, days=60).games
    headers = halfmove.simulate(games=25_000, players=12, days=400, start="2022-01-01", moves=False).games
    with tempfile.TemporaryDirectory() as scratch:
        halfmove.export(games.tail(12), league := Path(scratch, "league.pgn"))
        extra = Path(scratch, "extra.pgn")
        extra.write_text(EXTRA_GAMES, encoding="utf-8")
        store = directory / "store"
        halfmove.ingest([league, extra], store)
    halfmove.export(store, directory / "games.jsonl")
    models = directory / "models"
    tiny = {"tokens": 20_000, "layers": 1, "threads": 1}
    models.mkdir()
    trainers = {
        "forecast-skill": lambda output: halfmove.forecast.train(headers, output),
        "forecast-form": lambda output: halfmove.forecast.train(games.head(900), output, recipe="form"),
        "live-position": lambda output: halfmove.live.train(games, output),
        "live-lstm": lambda output: halfmove.live.train(games.head(300), output, recipe="lstm"),
        "style-habits": lambda output: halfmove.style.train(games.head(300), output, top=3),
        "style-nine": lambda output: halfmove.style.train(games.head(120), output, top=3, recipe="nine"),
        "lm-board": lambda output: halfmove.lm.train(games.head(300), output, width=32, **tiny),
        "lm-text": lambda output: halfmove.lm.train(games.head(300), output, recipe="text", width=32, **tiny),
        "tokenizer-bpe": lambda output: halfmove.tokenizer.train(games.head(100), output, size=400),
    }
    for name in names or trainers:
        trainers[name](models / name)
    predictions = {model.name: compute_predictions(model, store) for model in sorted(models.iterdir())}
    (directory / "answers.json").write_text(json.dumps(predictions) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
