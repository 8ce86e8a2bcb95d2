"use strict";
// Rendering of a position in an SVG element. Squares are numbered from a8, as in a FEN.
const SQUARE_SIZE = 45;
const PIECE_NAMES = { k: "king", q: "queen", r: "rook", b: "bishop", n: "knight", p: "pawn" };
const parsePieces = (placement) => [...placement.replaceAll("/", "").replace(/\d/g, (emptyCount) => " ".repeat(emptyCount))];
const getSquareName = (square) => "abcdefgh"[square % 8] + (8 - (square >> 3));
const parseSquareName = (name) => "abcdefgh".indexOf(name[0]) + 8 * (8 - name[1]);
const parseMoveSquares = (uci) => [uci.slice(0, 2), uci.slice(2, 4)].map(parseSquareName);

function createSvgElement(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

function getSquareOrigin(square, flipped) {
  const displayIndex = flipped ? 63 - square : square;
  return { x: (displayIndex % 8) * SQUARE_SIZE, y: (displayIndex >> 3) * SQUARE_SIZE };
}

function createArrow({ uci, kind }, flipped) {
  const [from, to] = parseMoveSquares(uci).map((square) => getSquareOrigin(square, flipped));
  const length = Math.hypot(to.x - from.x, to.y - from.y);
  const degrees = (Math.atan2(to.y - from.y, to.x - from.x) * 180) / Math.PI;
  const transform = `translate(${from.x + SQUARE_SIZE / 2} ${from.y + SQUARE_SIZE / 2}) rotate(${degrees})`;
  return createSvgElement("path", { class: `arrow ${kind}`, "data-move": uci, transform, d: `M10 -4H${length - 20}v-8l18 12l-18 12v-8H10z` });
}

function createGlyph({ square, text, judgement }, flipped) {
  const origin = getSquareOrigin(square, flipped);
  const [x, y] = [Math.min(origin.x + SQUARE_SIZE - 4, 8 * SQUARE_SIZE - 10), Math.max(origin.y + 4, 10)];
  const group = createSvgElement("g", { class: `glyph ${judgement}` });
  group.append(createSvgElement("circle", { cx: x, cy: y, r: 9.5 }), createSvgElement("text", { x, y: y + 4 }, text));
  return group;
}

// `highlights` is a list of [class name, square] pairs.
function drawSquares(svg, pieces, flipped, { highlights, arrows, glyph }) {
  const getBox = (square) => ({ ...getSquareOrigin(square, flipped), width: SQUARE_SIZE, height: SQUARE_SIZE });
  const squareElements = pieces.flatMap((_, square) => {
    const { x, y } = getBox(square);
    return [
      createSvgElement("rect", { ...getBox(square), class: (x + y) % (2 * SQUARE_SIZE) ? "dark" : "light" }),
      x === 0 && createSvgElement("text", { x: 2, y: y + 8 }, getSquareName(square)[1]),
      y === 7 * SQUARE_SIZE && createSvgElement("text", { x: x + SQUARE_SIZE - 6, y: y + SQUARE_SIZE - 2 }, getSquareName(square)[0]),
    ];
  });
  const pieceElements = pieces.map((piece, square) => {
    const href = `#${piece === piece.toLowerCase() ? "b" : "w"}${piece.toLowerCase()}`;
    return piece !== " " && createSvgElement("use", { ...getSquareOrigin(square, flipped), href, "data-square": square });
  });
  const elements = [
    ...squareElements,
    ...highlights.map(([name, square]) => createSvgElement("rect", { ...getBox(square), class: name })),
    ...pieceElements,
    ...arrows.map((arrow) => createArrow(arrow, flipped)),
    glyph && createGlyph(glyph, flipped),
  ];
  svg.replaceChildren(...elements.filter(Boolean));
}

function describePieces(pieces) {
  const describeSide = (symbols) =>
    [...symbols]
      .flatMap((symbol) => pieces.flatMap((piece, square) => (piece === symbol ? `${PIECE_NAMES[symbol.toLowerCase()]} ${getSquareName(square)}` : [])))
      .join(", ");
  return `White: ${describeSide("KQRBNP")}. Black: ${describeSide("kqrbnp")}.`;
}
