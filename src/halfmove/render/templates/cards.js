
const MAX_MATCH_COUNT = 12;
// Letters that Unicode does not decompose into a base letter and an accent.
const LETTER_SPELLINGS = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", ħ: "h" };

function normalizeWords(text) {
  const unaccented = text.normalize("NFKD").toLowerCase().replace(/[\p{M}'’`ʼ]/gu, "");
  return unaccented.replace(/./gu, (letter) => LETTER_SPELLINGS[letter] ?? letter).match(/[\p{L}\p{N}]+/gu) ?? [];
}

// Strings are appended as text nodes, so no name is parsed as HTML.
function createElement(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function setUpCardSearch(figure) {
  const { strings, cards: encodedCards } = JSON.parse(figure.querySelector("script").textContent);
  const decodeValue = (value) => (Array.isArray(value) ? value.map(decodeValue) : value < 0 ? ~value : strings[value]);
  const cards = decodeValue(encodedCards).map(([name, detail, keywords, figures, tables], index) => {
    const nameWords = normalizeWords(name);
    return { index, name, detail, figures, tables, nameWords, searchText: [nameWords, normalizeWords(keywords)].map((words) => words.join("")).join(" ") };
  });
  const input = figure.querySelector("input");
  const status = figure.querySelector("[role=status]");
  const matchList = figure.querySelector(".matches");
  const article = figure.querySelector("article");

  function createLink(index, ...children) {
    const button = createElement("button", "card-link", cards[index].name, ...children);
    button.dataset.card = index;
    return button;
  }

  function createTable([title, header, rows]) {
    const createRow = (tag, cells) =>
      createElement("tr", "", ...cells.map((cell) => createElement(tag, "", typeof cell === "number" ? createLink(cell) : cell)));
    const body = createElement("tbody", "", ...rows.map((row) => createRow("td", row)));
    return createElement("table", "", createElement("caption", "title", title), createElement("thead", "", createRow("th", header)), body);
  }

  function showCard({ name, detail, figures, tables }) {
    const items = figures.map(([label, value]) => createElement("div", "", createElement("dt", "", label), createElement("dd", "", value)));
    article.replaceChildren(createElement("h3", "", name), createElement("p", "detail", detail), createElement("dl", "", ...items), ...tables.map(createTable));
    article.hidden = false;
    matchList.replaceChildren();
    status.textContent = "";
  }

  function showMatches() {
    const queryWords = normalizeWords(input.value);
    const scoreMatch = ({ nameWords }) =>
      queryWords.filter((word) => nameWords.includes(word)).length + queryWords.filter((word) => nameWords.some((nameWord) => nameWord.startsWith(word))).length;
    const isMatch = (card) => (queryWords.length ? queryWords.every((word) => card.searchText.includes(word)) : card.name.includes(input.value.trim()));
    const matches = input.value.trim() ? cards.filter(isMatch).sort((a, b) => scoreMatch(b) - scoreMatch(a)) : [];
    if (matches.length === 1) return showCard(matches[0]);
    article.hidden = true;
    const shownMatches = matches.slice(0, MAX_MATCH_COUNT);
    matchList.replaceChildren(...shownMatches.map((card) => createLink(card.index, createElement("small", "", card.detail))));
    status.textContent = input.value.trim() && !matches.length ? "No name matches." : "";
    if (matches.length > MAX_MATCH_COUNT) status.textContent = `${matches.length} names match. Type more to narrow them down.`;
  }

  input.addEventListener("input", showMatches);
  input.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    matchList.querySelector("button")?.click();
  });
  document.addEventListener("click", (event) => {
    const link = event.target.closest("[data-card]");
    if (!link) return;
    showCard(cards[link.dataset.card]);
    article.focus({ preventScroll: true });
    figure.scrollIntoView();
  });
}

setUpCardSearch(document.querySelector(".card-search"));
