// The sequence view. Rows have a fixed height, and only those near the viewport are in the DOM.

const ROW_HEIGHT = 28;
const OVERSCAN_ROWS = 10;

function createSequenceView(viewer) {
  const element = getElement("rows");
  const content = element.firstElementChild;
  let rows = [];

  function renderVisibleRows() {
    const start = Math.max(0, Math.floor(element.scrollTop / ROW_HEIGHT) - OVERSCAN_ROWS);
    const end = start + Math.ceil(element.clientHeight / ROW_HEIGHT) + 2 * OVERSCAN_ROWS;
    const children = rows.slice(start, end).map((row, offset) => renderRow(viewer, row, start + offset, rows.length));
    setChildren(content, rows.length ? children : createElement("p", "empty", "No message matches."));
    element.setAttribute("aria-activedescendant", content.querySelector("[aria-selected=true]")?.id ?? "");
  }

  element.addEventListener("scroll", renderVisibleRows);
  new ResizeObserver(renderVisibleRows).observe(element);
  return {
    element,
    update() {
      rows = filterRows(viewer.trace, viewer.filter);
      content.style.height = `${rows.length * ROW_HEIGHT}px`;
      return `${formatNumber(rows.length)} of ${formatNumber(viewer.trace.rows.length)}`;
    },
    showSelection() {
      const top = rows.indexOf(viewer.selectedRow) * ROW_HEIGHT;
      if (top < element.scrollTop || top + ROW_HEIGHT > element.scrollTop + element.clientHeight) {
        element.scrollTop = top - element.clientHeight / 2;
      }
      renderVisibleRows();
    },
    includesRow: row => rows.includes(row),
    moveSelection(offset) {
      const row = getAtOffset(rows, viewer.selectedRow, offset);
      if (row) viewer.selectEntry(row.index);
    },
  };
}

function renderRow(viewer, row, position, rowCount) {
  const { trace, selectedRow, filter: { pattern } } = viewer;
  const finding = row.findings?.find(({ level }) => level === "MUST") ?? row.findings?.[0];
  const classes = ["row", row.sender, row.kind, finding && getLevelClass(finding), selectedRow?.pair === row.index && "paired"];
  const element = createElement(
    "div", classes.filter(Boolean).join(" "),
    createElement("span", "position", `${row.index + 1}`),
    createElement("span", "time", trace.hasTimes && row.at.toFixed(3)),
    createElement("span", "lanes", renderLanes(row)),
    createElement(
      "span", "arrow",
      finding && createElement("span", `chip ${getLevelClass(finding)}`, finding.rule),
      createElement("span", "label", highlightMatches(row.label.replace(/^session\/update (?=.)/, ""), pattern)),
      createElement("span", "summary", highlightMatches(row.summary, pattern)),
    ),
    createElement("span", "pair", describePair(trace, row)),
  );
  Object.assign(element, {
    id: `row-${row.index + 1}`, role: "option", ariaSelected: row === selectedRow,
    ariaPosInSet: position + 1, ariaSetSize: rowCount, ariaDescription: `${row.kind} from the ${row.sender}`,
  });
  element.style.top = `${position * ROW_HEIGHT}px`;
  element.addEventListener("click", () => viewer.selectEntry(row.index));
  return element;
}

function renderLanes(row) {
  return Array.from({ length: LANE_COUNT }, (_, lane) => {
    if (!(row.lanes & (1 << lane))) return null;
    const segment = createElement("i", lane === row.lane && (row.pair > row.index ? "start" : "end"));
    segment.style.left = `${2 + 6 * lane}px`;
    return segment;
  });
}

function describePair(trace, row) {
  if (row.pair === null) return { request: "no response", response: "no request", error: "no request" }[row.kind];
  const duration = trace.hasTimes ? ` ${formatDuration(Math.abs(trace.rows[row.pair].at - row.at))}` : "";
  return `${row.pair > row.index ? "↓" : "↑"} #${row.pair + 1}${duration}`;
}

