import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import chess
import numpy as np
import pytest
from typer.testing import CliRunner

import halfmove
from halfmove import HalfmoveError, TooFewGamesError
from halfmove.cli.main import app
from halfmove.tokenizer import compare, decode, encode, load, train
from tests.samples import format_game, write_games

tokenizers = pytest.importorskip("tokenizers")

KINDS = ["bpe", "moves", "characters"]
SHIPPED = Path(halfmove.__file__).parent / "models/shipped"
JS_DIRECTORY = Path(__file__).parents[1] / "js"
EDGE_CASE_TEXTS = [
    "",
    " ",
    "1.e4 e5 2.Nf3 Nc6 3.O-O-O exd8=Q+ 1/2-1/2",
    "1.e4 {[%clk 0:03:00]} e5?! $2 (1...c5) , it 's . *",
    "1. d4\r\n\tNf6  ½-½ ",
    '[White "Šarić, 丁立人 ♞"]',
    "\x00\x1b[2J\x85\xad\u2028\ufffd\ufeff 🙂 e\u0301 Ġ <|endoftext|>",
]


def generate_random_texts(count):
    """Return `count` random mixtures of chess words, whitespace, and characters of every UTF-8 length."""
    rng = random.Random(0)
    words = ["e4", "Nf3", "O-O", "exd8=Q#", "12.", "...", "1-0", "1/2-1/2", " ", " ", "  ", "\n", "\r", "\t", "{", "$1"]
    ranges = [(0, 0x80), (0x80, 0x800), (0x800, 0xD800), (0xE000, 0x10000), (0x10000, 0x110000)]

    def draw_fragment():
        return rng.choice(words) if rng.random() < 0.6 else chr(rng.randrange(*rng.choice(ranges)))

    return ["".join(draw_fragment() for _ in range(rng.randrange(20))) for _ in range(count)]


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    rng = random.Random(0)
    texts = []
    for index in range(40):
        board = chess.Board()
        while board.ply() < 20 and not board.is_game_over():
            board.push(rng.choice(list(board.legal_moves)))
        moves = chess.Board().variation_san(board.move_stack)
        texts.append(format_game(f"{moves} 1-0", White="Morphy", Date=f"2020.{1 + index // 20:02}.{1 + index % 20:02}"))
    return write_games(tmp_path_factory.mktemp("games") / "games.pgn", *texts)


@pytest.fixture(scope="module")
def tokenizer_directories(games, tmp_path_factory):
    """The shipped tokenizers, and a new one of each kind."""
    parent = tmp_path_factory.mktemp("tokenizers")
    for kind in KINDS:
        train(games, parent / kind, kind=kind, size=400)
    return [SHIPPED / "bpe", SHIPPED / "moves", *(parent / kind for kind in KINDS)]


@pytest.fixture(autouse=True)
def _no_download(monkeypatch):
    def raise_connection_error(name):
        raise ConnectionError(name)

    monkeypatch.setattr("tokenizers.Tokenizer.from_pretrained", raise_connection_error)


def invoke_tokenizer_command(*arguments, stdin=None, **settings):
    return CliRunner().invoke(app, ["tokenizer", *map(str, arguments)], stdin, catch_exceptions=False, **settings)


def test_encode_and_decode_round_trip_any_text(tokenizer_directories):
    texts = EDGE_CASE_TEXTS + generate_random_texts(500)
    for tokenizer in map(load, tokenizer_directories):
        assert [decode(encode(text, tokenizer), tokenizer) for text in texts] == texts


@pytest.mark.parametrize("name", ["bpe", "moves"])
def test_shipped_tokenizers_have_single_tokens_for_moves_and_only_chess_tokens(name):
    tokenizer = load(name)
    words = ["1.", "e4", " e5", " 12.", "O-O-O", " Nbd7", " 23.", "Bxf7+", " 1-0", " 0-1", " 1/2-1/2", "1/2-1/2"]
    assert [decode([token_id], tokenizer) for token_id in encode("".join(words), tokenizer)] == words
    assert tokenizer.get_vocab_size() == 4096
    assert all(
        re.fullmatch(r" ?[a-hKQRBNOx0-9=+#./*-]+", decode([token_id], tokenizer)) for token_id in range(256, 4096)
    )


def test_shipped_bpe_is_compact_on_held_out_games(real_games):
    assert json.loads((SHIPPED / "bpe" / "card.json").read_text())["last_date"] < "2023-07"
    comparison = compare(real_games / "titled-tuesday" / "2023-07.pgn.zst", limit=100, peers=False)
    assert comparison.tokenizers[0].name == "bpe"
    assert 1.5 <= comparison.tokenizers[0].tokens_per_ply <= 1.58


@pytest.mark.parametrize("kind", ["bpe", "moves"])
def test_train_is_deterministic_and_includes_unseen_draw_token(games, tokenizer_directories, tmp_path, kind):
    trained = train(games, tmp_path / "bare.json", kind=kind, size=400)
    assert (tmp_path / "bare.json").read_bytes() == (
        tokenizer_directories[2 + KINDS.index(kind)] / "tokenizer.json"
    ).read_bytes()
    assert trained.size == tokenizers.Tokenizer.from_file(str(tmp_path / "bare.json")).get_vocab_size() == 400
    assert len(encode(" 1/2-1/2", tmp_path / "bare.json")) == 1


def test_train_samples_selected_games(games, monkeypatch, tmp_path):
    monkeypatch.setattr("halfmove.tokenizer.model.SAMPLE_GAMES", 7)
    result = json.loads(
        invoke_tokenizer_command("train", games, "-o", tmp_path / "new", "--until", "2020-02-01", "--json").stdout
    )
    assert result["card"]["games"] == 7
    assert result["card"]["last_date"] < "2020-02"
    assert 256 < result["size"] < 4096


def test_train_rejects_invalid_arguments(games, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for settings, message in [({"size": 255}, "from 256"), ({"kind": "x"}, "bpe"), ({"output": tmp_path}, "other")]:
        with pytest.raises(HalfmoveError, match=message):
            train(games, **settings)
    with pytest.raises(TooFewGamesError, match="has moves"):
        train(games, since="2030-01-01")


def test_load_rejects_missing_and_invalid_files(tmp_path):
    with pytest.raises(HalfmoveError, match="There is no tokenizer in"):
        load(tmp_path)
    for content in (b"", b"{}", b"\xff\xfe", (SHIPPED / "bpe" / "tokenizer.json").read_bytes()[:9000]):
        (tmp_path / "tokenizer.json").write_bytes(content)
        with pytest.raises(HalfmoveError, match=r"is not a tokenizer\.json"):
            load(tmp_path)


def test_load_disables_truncation_and_padding(tmp_path):
    tokenizer = load("characters")
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=9)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    assert decode(np.array(encode("1.e4 e5", tmp_path)), tmp_path) == "1.e4 e5"


def test_commands_round_trip_json_lines(run):
    lines = "".join(json.dumps(text, ensure_ascii=False) + "\n" for text in EDGE_CASE_TEXTS)
    ids = run("tokenizer", "encode", "--json", stdin=lines.encode() + b" \n\n").stdout
    assert list(map(json.loads, ids.splitlines())) == list(map(encode, EDGE_CASE_TEXTS))
    texts = run("tokenizer", "decode", "--json", stdin=ids.encode()).stdout
    assert list(map(json.loads, texts.splitlines())) == EDGE_CASE_TEXTS


def test_commands_round_trip_plain_text():
    assert (
        invoke_tokenizer_command("decode", *invoke_tokenizer_command("encode", "1.e4 e5").stdout.split()).stdout
        == "1.e4 e5\n"
    )
    text = '[White "Šarić"]\r\n\n1.e4 \n'.encode()
    ids = invoke_tokenizer_command("encode", "--tokenizer", "moves", stdin=text).stdout
    assert invoke_tokenizer_command("decode", "--tokenizer", "moves", stdin=ids).stdout_bytes == text


@pytest.mark.parametrize(
    ("command", "line", "message"),
    [
        ("encode --json", b"1.e4", "not JSON"),
        ("encode --json", b"[" * 100_000, "not JSON"),
        ("encode --json", b"[1]", "Only text"),
        ("encode --json", rb'"e4\ud800"', "Character 3 is not valid Unicode"),
        ("encode", b"\xff", "Character 1 is not valid Unicode"),
        *[("decode --json", line, "Only ids") for line in (b'""', b"{}", b"7", b"[1.0]", b"[true]", b"[[1]]", b"null")],
        *[("decode --json", line, "from 0 to 4095") for line in (b"[4096]", b"[-1]", b"[99999999999999999999]")],
        ("decode", b"e4", "'e4' is not an id"),
        ("decode", b"150", "do not spell UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_commands_reject_invalid_input_in_one_line(command, line, message):
    with pytest.raises(HalfmoveError, match=f"^Line 1: [^\n]*{message}[^\n]*$"):
        invoke_tokenizer_command(*command.split(), stdin=line + b"\n")


def test_compare_matches_known_token_counts(tmp_path):
    word_tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0}, unk_token="?"))
    word_tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    word_tokenizer.save(str(tmp_path / "words.json"))
    comparison = compare(
        write_games(tmp_path / "a.pgn", format_game("1. e4 e5 2. Nf3 1-0")), tokenizers=tmp_path / "words.json"
    )
    assert (comparison.games, comparison.plies, comparison.example) == (1, 3, "1.e4 e5 2.Nf3")
    actual = [(metrics.tokens_per_ply, metrics.whole_moves, metrics.lossless) for metrics in comparison.tokenizers[:4]]
    assert actual == [(1, 1, False), (5 / 3, 1, True), (5 / 3, 1, True), (13 / 3, 0, True)]
    assert all(metrics.plies_per_second > 0 for metrics in comparison.tokenizers)


def test_compare_command_escapes_tokens_and_skips_missing_peers(monkeypatch):
    monkeypatch.setattr("halfmove.tokenizer.files.find_spec", lambda name: None)
    completed_process = invoke_tokenizer_command("compare", "--example", "1.e4 e5 \x1b]0;[red]é")
    assert r"  1.|e4| e5| |\x1b|]|0|;|[|r|e|d|]|\xc3|\xa9" in completed_process.stdout.splitlines()
    assert "\x1b" not in completed_process.stdout
    assert [line.split(".")[0] for line in completed_process.stderr.splitlines()] == [
        "Left out gpt2",
        "Left out pgn-tokenizer",
    ]
    coloured = invoke_tokenizer_command(
        "compare", "--no-peers", env={"FORCE_COLOR": "1", "NO_COLOR": None, "TERM": "xterm"}
    )
    assert re.search("\x1b\\[[0-9;]+m Nf3|\x1b\\[[0-9;]+mNf3", coloured.stdout)


def test_commands_print_install_hint_without_the_extra():
    code = """if True:
        import sys
        sys.modules["tokenizers"] = sys.modules["torch"] = None
        from halfmove import HalfmoveError
        from halfmove.cli.main import app
        for command in ("train games.pgn -o new", "encode e4", "decode 1", "compare"):
            try:
                app(["tokenizer", *command.split()])
            except HalfmoveError as error:
                print(error)
    """
    completed_process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert completed_process.stdout.count('pip install ".[neural]"\n') == 4


def test_transformers_gives_the_same_ids(tokenizer_directories):
    pytest.importorskip("pgn_tokenizer")
    from pgn_tokenizer import PGNTokenizer
    from transformers import AutoTokenizer, PreTrainedTokenizerFast

    from halfmove.tokenizer.files import load_pgn_tokenizer

    texts = EDGE_CASE_TEXTS + generate_random_texts(50)
    for directory in tokenizer_directories:
        tokenizer = load(directory)
        file_tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(directory / "tokenizer.json"))
        for reference in (AutoTokenizer.from_pretrained(directory, local_files_only=True), file_tokenizer):
            ids = reference(texts)["input_ids"]
            assert ids == [encode(text, tokenizer) for text in texts]
            assert list(map(reference.decode, ids)) == texts
    assert encode(EDGE_CASE_TEXTS[2], load_pgn_tokenizer()) == PGNTokenizer().encode(EDGE_CASE_TEXTS[2])


@pytest.mark.skipif(
    not (shutil.which("node") and (JS_DIRECTORY / "node_modules").is_dir()), reason="run: npm install --prefix tests/js"
)
def test_javascript_gives_the_same_ids(tokenizer_directories):
    texts = EDGE_CASE_TEXTS + generate_random_texts(300)
    request = json.dumps({"folders": list(map(os.fspath, tokenizer_directories)), "texts": texts}).encode()
    completed_process = subprocess.run(
        ["node", JS_DIRECTORY / "encode.mjs"], input=request, capture_output=True, check=True
    )
    for tokenizer, reference in zip(
        map(load, tokenizer_directories), json.loads(completed_process.stdout), strict=True
    ):
        assert reference["ids"] == [encode(text, tokenizer) for text in texts]
        assert reference["texts"] == texts
