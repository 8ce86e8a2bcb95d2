"""The largest input that halfmove reads. Each limit is far above real use; docs/data.md lists them."""

MAX_GAME_BYTES = 4 << 20
MAX_PLIES = 20_000  # the 75-move rule ends every game by ply 17,697
MAX_NESTING = 1_000  # depth of nested variations
MAX_TAG_NAME_BYTES = 128
MAX_TAG_VALUE_BYTES = 64 << 10
MAX_CONTAINER_DEPTH = 4  # a .pgn.gz inside a .zip is two deep
MAX_RATING = 4_500  # for ratings passed as arguments
MAX_PATTERN_PIECES = 200  # in one search
MAX_REPERTOIRE_BYTES = 2 << 20  # about 200,000 moves
MAX_EVENT_GAMES = 50_000
MAX_EVENT_PLAYERS = 5_000
MAX_EVENT_ROUNDS = 10_000
