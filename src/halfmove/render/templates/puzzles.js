
// A failed puzzle is requeued until it is solved at the first try. Solved puzzles are recorded in localStorage.
const RETRY_QUEUE_INDEX = 3;

function markSolved(fen) {
  try {
    localStorage.setItem(`halfmove ${fen}`, "solved");
  } catch {
    // A sandboxed frame has no storage, so progress lasts only until a reload.
  }
}

function isSolved(fen) {
  try {
    return localStorage.getItem(`halfmove ${fen}`) !== null;
  } catch {
    return false; // a sandboxed frame has no storage
  }
}

// Returns `text` without the marks that are optional in a typed move.
const normalizeMoveText = (text) => text.replace(/[\sx=+#!?-]/g, "").replaceAll("0", "O");

function setUpPuzzles(figure) {
  const puzzles = JSON.parse(figure.querySelector("script").textContent);
  const [status, count, show, next, input] = [".status", ".count", ".show", ".next", "input"].map((selector) => figure.querySelector(selector));
  const explanations = [...figure.querySelectorAll(".afterword")];
  const board = new Board(figure);
  let queue = [...puzzles.keys()].filter((index) => !isSolved(puzzles[index].fen));
  let puzzle, hasMissed;

  function startPuzzle() {
    if (!queue.length) queue = [...puzzles.keys()];
    puzzle = puzzles[queue[0]];
    hasMissed = false;
    status.textContent = `${puzzle.flipped ? "Black" : "White"} to move. Find the best move: drag a piece, or tap it and its square.`;
    next.textContent = "Next puzzle";
    // The board plays the first move between two squares, so a dragged pawn promotes as in the best move, or to a queen.
    const moves = [puzzle.best, ...Object.keys(puzzle.legal).filter((uci) => !/[bnr]/.test(uci.slice(4)))];
    board.load(puzzle, new Map(moves.map((uci) => [uci, () => submitMove(uci)])));
    renderProgress();
  }

  function renderProgress() {
    const isFinished = !board.quizMoves;
    const hadFocus = [show, next, input].includes(document.activeElement);
    explanations.forEach((element, index) => (element.hidden = !isFinished || puzzles[index] !== puzzle));
    count.textContent = `${puzzles.length - queue.length} of ${puzzles.length} solved`;
    [show.hidden, input.parentElement.hidden, next.hidden, input.value] = [isFinished, isFinished, !isFinished, ""];
    if (hadFocus) (isFinished ? next : board.svg).focus({ preventScroll: true });
  }

  function finishPuzzle(sentence) {
    const index = queue.shift();
    if (hasMissed) queue.splice(RETRY_QUEUE_INDEX, 0, index);
    else markSolved(puzzle.fen);
    status.textContent = sentence + (hasMissed ? " This one will come back." : queue.length ? "" : " That was the last.");
    if (!queue.length) next.textContent = "Start again";
    board.quizMoves = null;
    board.goToVariation("better", 0);
    renderProgress();
  }

  function submitMove(uci) {
    if (uci === puzzle.best) finishPuzzle(`Yes, ${puzzle.legal[uci]}.`);
    else [hasMissed, status.textContent] = [true, `Not ${puzzle.legal[uci]}. Try again.`];
  }

  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    const text = normalizeMoveText(input.value);
    const findMove = (convertCase) =>
      Object.keys(puzzle.legal).find((uci) => [uci, normalizeMoveText(puzzle.legal[uci])].map(convertCase).includes(convertCase(text)));
    const uci = findMove((move) => move) ?? findMove((move) => move.toLowerCase()); // bxc3 and Bxc3 differ only in case
    if (uci) submitMove(uci);
    else status.textContent = "That is not a legal move here. Type one such as Nf3 or g1f3.";
    input.select();
  });
  show.addEventListener("click", () => {
    hasMissed = true;
    finishPuzzle(`The move was ${puzzle.legal[puzzle.best]}.`);
  });
  next.addEventListener("click", () => {
    startPuzzle();
    board.svg.scrollIntoView({ block: "nearest" });
  });
  startPuzzle();
}

document.querySelectorAll(".puzzles").forEach(setUpPuzzles);
