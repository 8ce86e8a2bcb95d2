
const PNG_SCALE = 3;

function downloadFile(name, url) {
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
}

function createTextUrl(text, type) {
  return URL.createObjectURL(new Blob([text], { type }));
}

// A saved image is viewed without the page, so it includes the title and any simulation warning.
async function createImageUrl(figure, spec, format) {
  const subtitle = document.querySelector(".simulated") ? "Simulated games" : "";
  const title = { text: figure.querySelector(".title").textContent, subtitle, anchor: "start", fontSize: 16, offset: 14 };
  const { view } = await embedChart(document.createElement("div"), { ...spec, title, width: 720, padding: 20 });
  const url = format === "svg" ? createTextUrl(await view.toSVG(), "image/svg+xml") : await view.toImageURL("png", PNG_SCALE);
  view.finalize();
  return url;
}

// `ast` interprets Vega's expressions, since the page's policy forbids compiling them.
function embedChart(element, spec) {
  return vegaEmbed(element, spec, { actions: false, renderer: "svg", ast: true });
}

async function setUpChart(figure) {
  const { spec, csv } = JSON.parse(figure.querySelector("script").textContent);
  const name = figure.querySelector(".title").textContent.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-") ?? "chart";
  for (const button of figure.querySelectorAll("[data-save]")) {
    const format = button.dataset.save;
    button.addEventListener("click", async () => {
      downloadFile(`${name}.${format}`, format === "csv" ? createTextUrl(csv, "text/csv") : await createImageUrl(figure, spec, format));
    });
  }
  const plot = figure.querySelector(".plot");
  try {
    await embedChart(plot, spec);
  } catch (error) {
    plot.textContent = "This chart could not be drawn. Its data is in the CSV.";
    console.error(error);
  }
}

function fitTables() {
  for (const box of document.querySelectorAll(".scroll")) {
    box.classList.remove("stacked", "fitted");
    box.classList.toggle("stacked", box.scrollWidth > box.clientWidth + 1);
    box.classList.add("fitted");
  }
}

// A chart in a closed <details> has no width, so it is rendered when that opens.
async function renderContainer(container) {
  fitTables();
  await Promise.all([...container.querySelectorAll(".chart")].filter((chart) => !chart.closest("details:not([open])")).map(setUpChart));
  container.classList.add("drawn");
}

function markCurrentSection() {
  const links = [...document.querySelectorAll("nav a")];
  const isReached = (link) => document.getElementById(link.hash.slice(1)).getBoundingClientRect().top < innerHeight / 3;
  const current = links.findLast(isReached) ?? links[0];
  for (const link of links) link.setAttribute("aria-current", link === current);
}

addEventListener("scroll", markCurrentSection, { passive: true });
addEventListener("resize", fitTables);
for (const fold of document.querySelectorAll(".fold")) fold.addEventListener("toggle", () => renderContainer(fold), { once: true });
markCurrentSection();
renderContainer(document.body);
