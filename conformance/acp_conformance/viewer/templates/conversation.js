// The conversation view. Items vary in height, so one page of them is in the DOM at a time.

const PAGE_SIZE = 100;
const MAX_INLINE_FINDINGS = 5;
const STATUS_CLASSES = {
  completed: "passed", end_turn: "passed", "exit 0": "passed", failed: "failed", error: "failed",
  cancelled: "warned", refusal: "warned", max_tokens: "warned", max_turn_requests: "warned", "no response": "warned",
};
const DIFF_LINE_CLASSES = { "+": "added", "-": "removed", "@": "hunk" };

/** Displays one page of `values` in `element`, with buttons for the adjacent pages. */
class PagedList {
  constructor(element, renderValue, emptyText) {
    Object.assign(this, { element, renderValue, emptyText, values: [], start: 0, children: [] });
  }

  setValues(values) {
    this.values = values;
    this.showPage(0);
  }

  showPage(start) {
    const remaining = this.values.length - start - PAGE_SIZE;
    const createPager = (text, target) => createButton("pager", text, () => {
      this.showPage(target);
      this.element.focus();
    });
    this.start = start;
    this.children = this.values.slice(start, start + PAGE_SIZE).map(this.renderValue);
    setChildren(
      this.element,
      start > 0 && createPager(`Previous page (${formatNumber(start)} earlier)`, start - PAGE_SIZE),
      this.values.length ? this.children : createElement("p", "empty", this.emptyText),
      remaining > 0 && createPager(`Next page (${formatNumber(remaining)} more)`, start + PAGE_SIZE),
    );
    this.element.scrollTop = 0;
  }

  selectValue(value) {
    const position = this.values.indexOf(value);
    this.element.querySelector(".selected")?.classList.remove("selected");
    if (position < 0) return;
    const start = position - position % PAGE_SIZE;
    if (start !== this.start) this.showPage(start);
    this.children[position - start].classList.add("selected");
    this.children[position - start].scrollIntoView({ block: "nearest" });
  }
}

function createConversationView(viewer) {
  const list = new PagedList(getElement("conversation"), item => renderItem(viewer, item), "No message matches.");
  return {
    element: list.element,
    update() {
      list.setValues(filterItems(viewer.trace, viewer.filter));
      return `${formatNumber(list.values.length)} of ${formatCount(viewer.trace.items.length, "item")}`;
    },
    showSelection: () => list.selectValue(viewer.selectedRow?.item),
    includesRow: row => list.values.includes(row.item),
    moveSelection(offset) {
      const item = getAtOffset(list.values, viewer.selectedRow?.item, offset);
      if (item) viewer.selectEntry(item.entries[0]);
    },
  };
}

/** Return the value `offset` positions from `current`, clamped to the ends of `values`. */
function getAtOffset(values, current, offset) {
  return values[Math.max(0, Math.min(values.length - 1, values.indexOf(current) + offset))];
}

function renderItem(viewer, item) {
  const { trace, filter: { pattern } } = viewer;
  const [first] = item.entries;
  const highlight = text => highlightMatches(text, pattern);
  const findings = item.entries.flatMap(index => trace.rows[index].findings ?? []);
  const statusClass = Object.hasOwn(STATUS_CLASSES, item.status) ? STATUS_CLASSES[item.status] : "noted";
  const session = viewer.hasSeveralSessions && trace.rows[first].session;
  const position = `#${first + 1}${item.entries.length > 1 ? ` +${formatNumber(item.entries.length - 1)}` : ""}`;
  const element = createElement(
    "article", `item ${item.type}`,
    createElement(
      "div", "item-header",
      !["event", "end"].includes(item.type) && createElement("span", "type", item.type),
      item.title && createElement("span", "title", highlight(item.title)),
      item.status && createElement("span", `chip ${statusClass}`, item.status),
      createElement("span", "detail", highlight(item.detail || describeTurn(trace, first))),
      session && createElement("span", "quiet", `…${session.slice(-8)}`),
      createButton("link", position, () => viewer.revealEntry(first, "sequence")),
    ),
    item.text && createExpandable("div", "text", item.text, highlight),
    item.sections.map(section => renderSection(section, highlight)),
    findings.slice(0, MAX_INLINE_FINDINGS).map(finding => renderFinding(viewer, finding)),
    findings.length > MAX_INLINE_FINDINGS
      && createButton("link", `All ${formatCount(findings.length, "finding")}`, () => viewer.showView("findings")),
  );
  element.addEventListener("click", () => viewer.selectEntry(first, { scroll: false }));
  return element;
}

function describeTurn(trace, endIndex) {
  const turn = trace.hasTimes && trace.turnsByEnd.get(endIndex);
  if (!turn) return "";
  const formatElapsed = index => formatDuration(trace.rows[index].at - trace.rows[turn.prompt].at);
  return formatElapsed(endIndex) + (turn.firstChunk === null ? "" : `, first chunk after ${formatElapsed(turn.firstChunk)}`);
}

function renderSection([style, title, text], highlight) {
  const renderDiff = diff => diff.trimEnd().split("\n").map(line => (
    createElement("span", `diff-line ${DIFF_LINE_CLASSES[line[0]] ?? ""}`, highlight(line))
  ));
  const body = text && createExpandable("pre", "", text, style === "diff" ? renderDiff : highlight);
  if (style === "collapsed") return createElement("details", "section", createElement("summary", "", title), body);
  return createElement("div", "section", highlight(title), body);
}

