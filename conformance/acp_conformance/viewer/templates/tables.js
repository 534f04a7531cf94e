// The findings view and the latency view.

function renderFinding(viewer, finding) {
  const createField = (name, className, ...children) => [createElement("dt", "", name), createElement("dd", className, children)];
  const link = Object.assign(createElement("a", "", "specification"), { href: finding.spec, rel: "noreferrer", target: "_blank" });
  const requirement = finding.requirement.split("`").map((part, index) => index % 2 ? createElement("code", "", part) : part);
  return createElement(
    "div", `finding ${getLevelClass(finding)}`,
    createElement("span", `chip ${getLevelClass(finding)}`, finding.rule),
    createElement("span", "quiet", ` ${finding.side} · ${finding.level} · ${finding.basis} `),
    finding.entries.slice(-8).map(index => [createButton("link", `#${index + 1}`, () => viewer.revealEntry(index, "sequence")), " "]),
    createElement(
      "dl", "",
      createField("Expected", "", finding.expected),
      createField("Got", "got", finding.got),
      createField("Rule", "", requirement, " ", finding.spec && link),
    ),
  );
}

function createFindingsView(viewer) {
  const list = new PagedList(getElement("findings"), finding => renderFinding(viewer, finding), "No findings.");
  const levels = Object.keys(LEVEL_CLASSES);
  return {
    element: list.element,
    update: () => list.setValues(viewer.trace.findings.toSorted((a, b) => levels.indexOf(a.level) - levels.indexOf(b.level))),
  };
}

function createLatencyView(viewer) {
  const element = getElement("latency");
  const headings = ["Sender", "Method", "Count", "Errors", "Missing", "Min", "Median", "p95", "Max"];

  function renderLatencyRow(row, longest) {
    const isTimed = "max" in row;
    const bar = isTimed && createElement("span", "latency-bar");
    if (bar) bar.style.width = `${100 * row.median / (longest || 1)}%`;
    const cells = [
      createElement("span", "quiet", row.group),
      [createElement("code", "", row.name), bar],
      ...[row.count, row.errors, row.incomplete].map(formatNumber),
      ...[row.min, row.median, row.p95].map(seconds => isTimed ? formatDuration(seconds) : "–"),
      isTimed ? createButton("link", formatDuration(row.max), () => viewer.revealEntry(row.slowest, "sequence")) : "–",
    ];
    return createElement("tr", "", cells.map(cell => createElement("td", "", cell)));
  }

  return {
    element,
    update() {
      const { latency, hasTimes } = viewer.trace;
      const longest = latency.reduce((maximum, row) => Math.max(maximum, row.median ?? 0), 0);
      setChildren(
        element,
        createElement(
          "table", "",
          createElement("thead", "", createElement("tr", "", headings.map(heading => createElement("th", "", heading)))),
          createElement("tbody", "", latency.map(row => renderLatencyRow(row, longest))),
        ),
        createElement("p", "quiet", hasTimes
          ? "Bars show the median. Missing: no response, first chunk or end in the trace. Max opens the slowest request."
          : "This trace has no timestamps."),
      );
    },
  };
}

