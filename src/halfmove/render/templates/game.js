
// The page of one game: it keeps the chart, the clocks, the comment and the move list in step with the board.
const RELOAD_MS = 2000;
const getElement = (id) => document.getElementById(id);
const game = JSON.parse(getElement("game").textContent);
const lastPly = game.steps.length - 1;
const board = new Board(document.body);
let renderedAnnotation;

function renderReadouts() {
  const { chances, clocks, evalText } = game.readouts[board.ply];
  document.querySelectorAll("[data-chance]").forEach((element, index) => (element.textContent = chances[index]));
  clocks.forEach((clock, index) => (getElement(`clock-${index}`).textContent = clock));
  getElement("eval")?.replaceChildren(evalText);
  getElement("cursor").style.left = `${(100 * board.ply) / Math.max(1, lastPly)}%`;
}

function renderComment() {
  const { annotation } = board;
  if (!getElement("comment") || annotation === renderedAnnotation) return;
  renderedAnnotation = annotation;
  getElement("comment").className = annotation?.judgement ?? "";
  getElement("reason").replaceChildren(annotation?.text ?? "", createElement("small", {}, annotation?.detail ?? "No mistake was found at this move."));
}

function highlightCurrentMove() {
  for (const button of document.querySelectorAll("[data-ply]")) setCurrent(button, Number(button.dataset.ply) === board.ply);
  for (const button of document.querySelectorAll("[data-annotation]")) {
    setCurrent(button, Number(button.dataset.annotation) === board.annotation?.ply);
  }
  const list = getElement("moves");
  const top = list.querySelector("[aria-current]")?.offsetTop ?? 0;
  if (top < list.scrollTop || top > list.scrollTop + list.clientHeight - 30) list.scrollTop = top - list.clientHeight / 2;
}

function seekToPointer(event) {
  const box = getElement("chart").getBoundingClientRect();
  board.goToPly(Math.round(((event.clientX - box.left) / box.width) * lastPly));
}

// The URL fragment records a flip, so that it persists across a reload.
function saveOrientation() {
  const hash = board.flipped === game.flipped ? "" : "#flipped";
  if (hash !== location.hash) history.replaceState(null, "", hash || "#");
}

for (const listener of [renderReadouts, renderComment, highlightCurrentMove, saveOrientation]) board.addEventListener("change", listener);
for (const button of document.querySelectorAll("[data-ply]")) {
  button.addEventListener("click", () => board.goToPly(Number(button.dataset.ply)));
}
for (const button of document.querySelectorAll("[data-annotation]")) {
  button.addEventListener("click", () => {
    board.goToAnnotation(game.annotations.find(({ ply }) => ply === Number(button.dataset.annotation)));
    getElement("comment").scrollIntoView({ block: "nearest" });
  });
}
getElement("chart").addEventListener("pointerdown", seekToPointer);
getElement("chart").addEventListener("pointermove", (event) => event.buttons && seekToPointer(event));
if (game.ongoing) setInterval(() => board.ply === lastPly && location.reload(), RELOAD_MS);
board.load({ ...game, flipped: game.flipped !== (location.hash === "#flipped") });
