// The viewer's state, toolbar and keyboard handling, and its start on either kind of page.

const MOVEMENT_KEYS = {
  j: 1, k: -1, ArrowDown: 1, ArrowUp: -1, PageDown: 20, PageUp: -20, End: Infinity, Home: -Infinity,
};
const MAX_FILTER_OPTIONS = 1000;

class Viewer {
  traceElements = [...document.querySelectorAll("script.trace")];
  views = {
    conversation: createConversationView(this),
    sequence: createSequenceView(this),
    findings: createFindingsView(this),
    latency: createLatencyView(this),
  };
  viewName = "conversation";

  constructor(root) {
    for (const name of Object.keys(this.views)) {
      getElement(`${name}-tab`).addEventListener("click", () => this.showView(name));
    }
    for (const control of getElement("filters").querySelectorAll("input, select")) {
      control.addEventListener(control.type === "search" ? "input" : "change", () => this.updateView());
    }
    getElement("process").addEventListener("change", event => this.loadTrace(Number(event.target.value)));
    document.addEventListener("keydown", event => root.checkVisibility() && this.handleKey(event));
  }

  get view() {
    return this.views[this.viewName];
  }

  /** Offer the traces at `traceIndexes` in the process selector, and load the one at `activeIndex`. */
  openTraces(traceIndexes, activeIndex) {
    const select = getElement("process");
    setOptions(select, traceIndexes.map(index => [index, this.traceElements[index].dataset.name]));
    Object.assign(select, { value: activeIndex, hidden: traceIndexes.length < 2 });
    this.loadTrace(activeIndex);
  }

  loadTrace(traceIndex) {
    const element = this.traceElements[traceIndex];
    const trace = this.trace = parseTrace(element);
    const listValues = getValue => [...new Set(trace.rows.flatMap(getValue))].filter(Boolean);
    const sessions = listValues(row => row.session);
    const filterValues = {
      sender: ["Both sides", ["client", "agent"]],
      label: ["All methods", listValues(row => row.label.startsWith("session/update ") ? ["session/update", row.label] : row.label).sort()],
      session: ["All sessions", sessions],
    };
    for (const [name, [placeholder, values]] of Object.entries(filterValues)) {
      const options = values.slice(0, MAX_FILTER_OPTIONS).map(value => [value, value.slice(0, 100)]);
      setOptions(getElement(`${name}-filter`), [["", placeholder], ...options]);
    }
    this.hasSeveralSessions = sessions.length > 1;
    getElement("session-filter").hidden = !this.hasSeveralSessions;
    setChildren(getElement("viewer-title"), element.dataset.name);
    setChildren(getElement("viewer-facts"), describeTrace(trace));
    setChildren(getElement("viewer-note"), trace.note, trace.omittedCount > 0 && (
      `${formatNumber(trace.omittedCount)} entries of this large file are omitted. acp-harness show --html displays all.`
    ));
    setChildren(getElement("findings-tab"), `Findings (${formatNumber(trace.findings.length)})`);
    this.selectedRow = trace.rows[0];
    this.clearFilters();
    this.showView(this.viewName);
  }

  clearFilters() {
    for (const control of getElement("filters").querySelectorAll("input, select")) {
      if (control.type === "checkbox") control.checked = false;
      else control.value = "";
    }
  }

  showView(viewName) {
    this.viewName = viewName;
    for (const name of Object.keys(this.views)) {
      getElement(name).hidden = name !== viewName;
      getElement(`${name}-tab`).ariaSelected = name === viewName;
    }
    getElement("filters").hidden = !this.view.moveSelection;
    this.updateView();
    this.view.element.focus({ preventScroll: true });
  }

  updateView() {
    this.filter = {
      pattern: compileQuery(getElement("search").value),
      sender: getElement("sender-filter").value,
      label: getElement("label-filter").value,
      session: getElement("session-filter").value,
      onlyProblems: getElement("problem-filter").checked,
    };
    setChildren(getElement("match-count"), this.view.update());
    this.view.showSelection?.();
    renderInspector(this);
  }

  selectEntry(index, { scroll = true } = {}) {
    const { scrollTop } = this.view.element;
    this.selectedRow = this.trace.rows[index];
    this.view.showSelection?.();
    if (!scroll) this.view.element.scrollTop = scrollTop;
    renderInspector(this);
  }

  /** Select the entry at `index` in the view `viewName`, and clear filters that hide it. */
  revealEntry(index, viewName = this.view.moveSelection ? this.viewName : "sequence") {
    const row = this.trace.rows[index];
    if (viewName !== this.viewName) this.showView(viewName);
    if (row && !this.view.includesRow(row)) {
      this.clearFilters();
      this.updateView();
    }
    this.selectEntry(index);
    this.view.element.focus({ preventScroll: true });
  }

  /** Reveal the next entry with a finding in `direction` (1 or -1), wrapping around. */
  revealFinding(direction) {
    const rows = this.trace.rows.filter(row => row.findings);
    if (direction < 0) rows.reverse();
    const row = rows.find(({ index }) => (index - this.selectedRow.index) * direction > 0) ?? rows[0];
    if (row) this.revealEntry(row.index);
  }

  handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const action = this.getKeyAction(event.key, event.target);
    if (!action) return;
    event.preventDefault();
    action();
  }

  getKeyAction(key, target) {
    if (target.id === "search") {
      return ["Enter", "ArrowDown"].includes(key) && (() => {
        this.view.element.focus();
        this.view.moveSelection(-Infinity);
      });
    }
    if (target.matches("select")) return null;
    // Outside the view, for example in the inspector, the navigation keys keep scrolling.
    const isMovement = Object.hasOwn(MOVEMENT_KEYS, key) && (key.length === 1 || target === this.view.element);
    if (isMovement) return this.view.moveSelection && (() => this.view.moveSelection(MOVEMENT_KEYS[key]));
    if (/^[1-4]$/.test(key)) return () => this.showView(Object.keys(this.views)[key - 1]);
    return {
      "/": () => {
        if (!this.view.moveSelection) this.showView("sequence");
        getElement("search").focus();
      },
      n: () => this.revealFinding(1),
      N: () => this.revealFinding(-1),
      p: () => Number.isInteger(this.selectedRow?.pair) && this.revealEntry(this.selectedRow.pair),
    }[key];
  }
}

function setOptions(select, options) {
  setChildren(select, options.map(([value, text]) => Object.assign(createElement("option", "", text), { value })));
}

function describeTrace({ participants: { client, agent }, version, rows, turns, hasTimes }) {
  return [
    (client || agent) && `${client || "client"} ⇄ ${agent || "agent"}`,
    `ACP v${version}`,
    `${formatNumber(rows.length)} ${rows.length === 1 ? "entry" : "entries"}`,
    turns.length && formatCount(turns.length, "turn"),
    hasTimes && formatDuration(rows.at(-1).at),
  ].filter(Boolean).join(" · ");
}

function startViewer(root) {
  const viewer = new Viewer(root);
  if (root.localName !== "dialog") return viewer.openTraces([...viewer.traceElements.keys()], 0);
  getElement("close-viewer").addEventListener("click", () => root.close());
  for (const button of document.querySelectorAll(".open-trace")) {
    button.addEventListener("click", () => {
      const traceIndexes = JSON.parse(button.dataset.traces);
      root.showModal();
      viewer.openTraces(traceIndexes, traceIndexes.at(-1));
      viewer.revealEntry(Number(button.dataset.entry), "sequence");
    });
  }
}

startViewer(getElement("viewer"));
