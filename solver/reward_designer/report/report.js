// Adds search to long tables, and links table rows to positions in the plots. The report is complete without it.
// A notebook runs this script once per report, so the block keeps its declarations out of the global scope.
{
  const INITIAL_ROW_COUNT = 10;
  const ROWS_PER_PAGE = 100;
  const NUMERIC_CELL_PATTERN = /^[-+\d.,e ±]{0,40}$/;

  // A row is an array of cell texts. In a table with positions, it starts with the state's label and its position.
  const readCells = (rowElement) => [...rowElement.cells].map((cell) => cell.textContent);
  const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const parseModelIndex = (label) => label.match(/\(model (\d+)\)(, |$)/)?.[1];

  const isInPlot = (plot, [label, position]) =>
    Boolean(position) && (!plot.dataset.model || plot.dataset.model === parseModelIndex(label));

  /** Return a row's position as fractions of the plot's width and height. The second is NaN in a line chart. */
  const getRelativePosition = (plot, [, position]) => {
    const [left, right, bottom, top] = plot.dataset.axisLimits.split(" ").map(Number);
    const [x, y] = position.split(", ").map(Number);
    return [(x - left) / (right - left), (top - y) / (top - bottom)];
  };

  /** Mark a row's state in each plot that contains it, print the row below the plot, and return the first plot. */
  const selectState = ({ report, plots, headings }, row) => {
    report.querySelectorAll(".ring, output").forEach((element) => element.remove());
    const description = headings.flatMap((heading, index) => (row[index] ? [`${heading} ${row[index]}`] : [])).join(" · ");
    const matchingPlots = plots.filter((plot) => isInPlot(plot, row));
    for (const plot of matchingPlots) {
      const [x, y] = getRelativePosition(plot, row);
      const ring = createElement("span", { className: Number.isNaN(y) ? "ring vertical" : "ring" });
      Object.assign(ring.style, { left: `${100 * x}%`, top: `${100 * y}%` });
      plot.append(ring);
      plot.closest("details")?.setAttribute("open", "");
      plot.parentNode.append(createElement("output", { textContent: description }));
    }
    return matchingPlots[0];
  };

  /** Return the row whose state is nearest to a click in `plot`, or undefined if no row is in that plot. */
  const findNearestRow = (plot, rows, { clientX, clientY }) => {
    const bounds = plot.getBoundingClientRect();
    const computeDistance = (row) => {
      const [x, y] = getRelativePosition(plot, row);
      const verticalDistance = Number.isNaN(y) ? 0 : bounds.top + y * bounds.height - clientY;
      return Math.hypot(bounds.left + x * bounds.width - clientX, verticalDistance);
    };
    const candidates = rows.filter((row) => isInPlot(plot, row));
    if (!candidates.length) return undefined;
    return candidates.reduce((nearest, row) => (computeDistance(row) < computeDistance(nearest) ? row : nearest));
  };

  /** Return the rows whose label equals the lowercase `query`, then those whose label or position matches it. */
  const searchRows = ({ rows, hasPositions }, query) => {
    const isExactMatch = ([label]) => label.toLowerCase() === query;
    const isPartialMatch = ([label, position]) => label.toLowerCase().includes(query) || (hasPositions && position === query);
    return [...rows.filter(isExactMatch), ...rows.filter((row) => !isExactMatch(row) && isPartialMatch(row))];
  };

  /** Replace the collapsed rows of a long table with a search box and a button that shows more rows. */
  const addSearch = (section, table) => {
    const prompt = `Find a ${table.headings[0]}`;
    const searchInput = createElement("input", { type: "search", placeholder: prompt, ariaLabel: prompt });
    const moreButton = createElement("button", { type: "button" });
    const createCell = (text) =>
      createElement("td", { textContent: text, className: NUMERIC_CELL_PATTERN.test(text) ? "number" : "" });
    const renderRows = (maxRowCount) => {
      const query = searchInput.value.trim().toLowerCase();
      const matches = searchRows(table, query);
      table.body.replaceChildren();
      for (const row of matches.slice(0, maxRowCount)) table.body.insertRow().append(...row.map(createCell));
      moreButton.disabled = matches.length <= maxRowCount;
      moreButton.textContent = moreButton.disabled
        ? `${matches.length} found`
        : `Show more of ${matches.length.toLocaleString("en")}`;
      if (query && matches.length && table.hasPositions) selectState(table, matches[0]);
    };
    searchInput.addEventListener("input", () => renderRows(INITIAL_ROW_COUNT));
    moreButton.addEventListener("click", () => renderRows(table.body.rows.length + ROWS_PER_PAGE));
    section.querySelector("h2").after(searchInput);
    section.querySelector("details").replaceWith(moreButton);
    renderRows(INITIAL_ROW_COUNT);
  };

  const initializeTable = (report, plots, section) => {
    const body = section.querySelector("tbody");
    const collapsedLines = section.querySelector("pre")?.textContent.split("\n") ?? [];
    const table = {
      report,
      plots,
      body,
      headings: readCells(section.querySelector("thead tr")),
      rows: [...[...body.rows].map(readCells), ...collapsedLines.map((line) => line.split("\t"))],
      hasPositions: "hasPositions" in section.dataset,
    };
    if (table.hasPositions) {
      section.classList.add("selectable");
      body.addEventListener("click", ({ target }) => {
        selectState(table, readCells(target.closest("tr")))?.scrollIntoView({ block: "center" });
      });
    }
    if (section.matches(".states")) {
      for (const plot of plots) {
        plot.addEventListener("click", (event) => {
          const row = findNearestRow(plot, table.rows, event);
          if (row) selectState(table, row);
        });
      }
    }
    if (collapsedLines.length) addSearch(section, table);
  };

  for (const report of document.querySelectorAll(".reward-report:not([data-initialized])")) {
    report.dataset.initialized = "";
    const plots = [...report.querySelectorAll("[data-axis-limits]")];
    for (const section of report.querySelectorAll("section")) initializeTable(report, plots, section);
    plots[0]?.closest("figure").querySelector("figcaption").append(" Click a state here or in a table to find it.");
  }
}
