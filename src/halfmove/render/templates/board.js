
// The interactive board of every page. It has no move generator: render/boards.py encodes each playable move.
const VARIATION_LABELS = { better: "Better", refutation: "Refutation" };
const KEY_ACTIONS = {
  Home: "first",
  ArrowLeft: "back",
  ArrowRight: "next",
  End: "last",
  Escape: "exit",
  f: "flip",
  b: "better",
  r: "refutation",
  n: "nextMistake",
  p: "previousMistake",
};

function createElement(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children);
  return element;
}

function setCurrent(element, isCurrent) {
  element.ariaCurrent = isCurrent ? "step" : null;
}

// Dispatches "change" after each change of state.
class Board extends EventTarget {
  ply = 0; // in the main line. In a variation, the ply from which it branches
  annotation = null; // that of the move just played or about to be played
  variation = null; // a key of VARIATION_LABELS, or null in the main line
  variationIndex = 0;
  quizMoves = null; // if set, a Map from UCI to a callback. It replaces the lines, which are hidden
  #selectedSquare = null;
  #listedAnnotation = null;

  actions = {
    first: () => this.goToPly(0),
    last: () => (this.variation ? this.goToVariation(this.variation, Infinity) : this.goToPly(Infinity)),
    back: () => (this.variation ? this.goToVariation(this.variation, this.variationIndex - 1) : this.goToPly(this.ply - 1)),
    next: () => this.#goForward(),
    exit: () => this.goToPly(this.ply, this.annotation),
    better: () => this.goToVariation("better", 0),
    refutation: () => this.goToVariation("refutation", 0),
    nextMistake: () => this.goToAnnotation(this.annotations.find(({ ply }) => ply > (this.annotation?.ply ?? this.ply))),
    previousMistake: () => this.goToAnnotation(this.annotations.findLast(({ ply }) => ply < (this.annotation?.ply ?? this.ply))),
    flip: () => {
      this.flipped = !this.flipped;
      this.render();
    },
  };

  // `root` contains the board and its controls, and receives the keyboard events.
  constructor(root) {
    super();
    this.root = root;
    [this.svg, this.output, this.slider, this.variationList] = [".board", "output", "[type=range]", ".variations"].map((selector) =>
      root.querySelector(selector),
    );
    for (const button of root.querySelectorAll("[data-action]")) button.addEventListener("click", this.actions[button.dataset.action]);
    this.slider?.addEventListener("input", () => this.goToPly(this.slider.valueAsNumber));
    root.addEventListener("keydown", (event) => this.#handleKey(event));
    this.#addPointerListeners();
  }

  load({ steps, annotations, ply, flipped }, quizMoves = null) {
    Object.assign(this, { steps, annotations, flipped, quizMoves });
    if (this.slider) this.slider.max = steps.length - 1;
    this.goToPly(ply, this.#findAnnotation(ply + 1));
  }

  get step() {
    return this.variation ? this.annotation[this.variation][this.variationIndex] : this.steps[this.ply];
  }

  goToPly(ply, annotation = null) {
    this.ply = Math.max(0, Math.min(this.steps.length - 1, ply));
    this.annotation = annotation ?? this.#findAnnotation(this.ply) ?? this.#findAnnotation(this.ply + 1) ?? null;
    this.variation = this.#selectedSquare = null;
    this.render();
  }

  goToAnnotation(annotation) {
    if (annotation) this.goToPly(annotation.ply - 1, annotation);
  }

  // A negative `index` returns to the position from which the variation branches.
  goToVariation(variation, index) {
    const steps = this.annotation?.[variation];
    if (!steps?.length) return;
    this.ply = this.annotation.ply - (variation === "better");
    this.variation = index < 0 ? null : variation;
    this.variationIndex = Math.min(index, steps.length - 1);
    this.#selectedSquare = null;
    this.render();
  }

  render() {
    const { step } = this;
    const pieces = parsePieces(step.board);
    const targets = [...this.#getPlayableMoves().keys()].map(parseMoveSquares).filter(([from]) => from === this.#selectedSquare);
    const lastMoveSquares = step.uci ? parseMoveSquares(step.uci) : [];
    const highlights = [
      ...lastMoveSquares.map((square) => [this.variation ? "variation-move" : "last-move", square]),
      ...(step.check ? [["check", parseSquareName(step.check)]] : []),
      ...(targets.length ? [["selected", this.#selectedSquare], ...targets.map(([, to]) => ["target", to])] : []),
    ];
    const { glyph: text, judgement } = (!this.variation && this.#findAnnotation(this.ply)) || {};
    const glyph = text && { square: lastMoveSquares[1], text, judgement };
    drawSquares(this.svg, pieces, this.flipped, { highlights, arrows: this.#getArrows(), glyph });
    this.svg.ariaLabel = `Chessboard. ${describePieces(pieces)}`;
    const moveText = this.variation ? `${VARIATION_LABELS[this.variation]}: ${step.move}` : step.move + (text ?? "");
    if (this.output.textContent !== moveText) this.output.textContent = moveText;
    if (this.slider) Object.assign(this.slider, { value: this.ply, ariaValueText: moveText });
    this.root.classList.toggle("flipped", this.flipped);
    this.root.classList.toggle("quiz", Boolean(this.quizMoves));
    this.#renderVariations();
    this.dispatchEvent(new Event("change"));
  }

  #findAnnotation(ply) {
    return this.annotations.find((annotation) => annotation.ply === ply);
  }

  #goForward() {
    if (this.variation) this.goToVariation(this.variation, this.variationIndex + 1);
    else if (this.ply < this.steps.length - 1) this.goToPly(this.ply + 1);
    else this.goToVariation(this.#getBranchingVariation(), 0);
  }

  #getBranchingVariation() {
    return this.annotation?.ply === this.ply ? "refutation" : "better";
  }

  // Returns the moves that continue from the current position, as {uci, kind, play}.
  #getContinuations() {
    const variation = this.variation ?? this.#getBranchingVariation();
    const index = this.variation ? this.variationIndex + 1 : 0;
    const mainStep = this.variation ? null : this.steps[this.ply + 1];
    const isAnnotated = this.annotation?.ply === this.ply + 1;
    return [
      { uci: mainStep?.uci, kind: isAnnotated ? "played" : null, play: () => this.goToPly(this.ply + 1) },
      { uci: this.annotation?.[variation][index]?.uci, kind: variation, play: () => this.goToVariation(variation, index) },
    ].filter(({ uci }) => uci);
  }

  #getArrows() {
    return this.quizMoves ? [] : this.#getContinuations().filter(({ kind }) => kind);
  }

  #getPlayableMoves() {
    return this.quizMoves ?? new Map(this.#getContinuations().map(({ uci, play }) => [uci, play]));
  }

  // The buttons are rebuilt only when the annotation changes, so that they keep the keyboard focus.
  #renderVariations() {
    const annotation = this.quizMoves ? null : this.annotation;
    if (annotation !== this.#listedAnnotation) {
      if (this.variationList.contains(document.activeElement)) this.svg.focus({ preventScroll: true });
      this.#listedAnnotation = annotation;
      const variations = Object.keys(VARIATION_LABELS).filter((variation) => annotation?.[variation].length);
      this.variationList.replaceChildren(...variations.map((variation) => this.#createVariationRow(variation)));
    }
    for (const row of this.variationList.children) {
      row.querySelectorAll("button").forEach((button, index) => setCurrent(button, row.className === this.variation && index === this.variationIndex));
    }
  }

  #createVariationRow(variation) {
    const buttons = this.annotation[variation].map(({ move }, index) => {
      const onclick = () => this.goToVariation(variation, index);
      return createElement("button", { type: "button", ariaLabel: move, onclick }, index ? move.replace(/^\d+\.{3}/, "") : move);
    });
    const label = VARIATION_LABELS[variation];
    return createElement("p", { className: variation, role: "group", ariaLabel: label }, createElement("span", {}, label), ...buttons);
  }

  #handleKey(event) {
    const action = KEY_ACTIONS[event.key] ?? KEY_ACTIONS[event.key.toLowerCase()];
    if (!action || event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
    if (this.quizMoves && action !== "flip") return;
    event.preventDefault();
    this.actions[action]();
  }

  #getBoardPoint(event) {
    return new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
  }

  #getSquareAtPointer(event) {
    const { x, y } = this.#getBoardPoint(event);
    const [column, row] = [x, y].map((coordinate) => Math.floor(coordinate / SQUARE_SIZE));
    if (Math.min(column, row) < 0 || Math.max(column, row) > 7) return null;
    return this.flipped ? 63 - 8 * row - column : 8 * row + column;
  }

  // Plays the move from the selected square to `square`, and returns whether there is one.
  #tryMove(square) {
    if (this.#selectedSquare === null || square === null) return false;
    const prefix = getSquareName(this.#selectedSquare) + getSquareName(square);
    const [, play] = [...this.#getPlayableMoves()].find(([uci]) => uci.startsWith(prefix)) ?? [];
    if (!play) return false;
    this.#selectedSquare = null;
    play();
    return true;
  }

  #addPointerListeners() {
    const { svg } = this;
    svg.addEventListener("pointerdown", (event) => {
      const square = this.#getSquareAtPointer(event);
      if (event.button || square === null) return;
      if (!this.#tryMove(square)) {
        const isMovable = [...this.#getPlayableMoves().keys()].some((uci) => uci.startsWith(getSquareName(square)));
        this.#selectedSquare = isMovable ? square : null;
      }
      svg.setPointerCapture(event.pointerId);
      this.render();
    });
    // A touch on a movable piece drags it. Any other touch scrolls the page.
    svg.addEventListener("touchstart", (event) => this.#selectedSquare !== null && event.preventDefault(), { passive: false });
    svg.addEventListener("pointermove", (event) => {
      const piece = event.buttons && svg.querySelector(`[data-square="${this.#selectedSquare}"]`);
      if (!piece) return;
      for (const axis of "xy") piece.setAttribute(axis, this.#getBoardPoint(event)[axis] - SQUARE_SIZE / 2);
      svg.append(piece);
    });
    svg.addEventListener("pointerup", (event) => {
      this.#tryMove(this.#getSquareAtPointer(event));
      this.render();
    });
    svg.addEventListener("pointercancel", () => this.render());
  }
}

for (const figure of document.querySelectorAll(".boards > figure")) {
  new Board(figure).load(JSON.parse(figure.querySelector("script").textContent));
}
