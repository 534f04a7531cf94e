// The inspector: the selected entry with its findings and its JSON.

const JSON_TOKEN = /"(?:[^"\\]|\\.)*"?|\{\}|\[\]|[{}[\],:]|[^\s{}[\],:"]+/g;

/** Indent and colour the JSON text `source` without parsing it, so numbers keep their digits. */
function renderJson(source, pattern) {
  const tokens = source.match(JSON_TOKEN) ?? [];
  let depth = 0;
  const getLineBreak = () => `\n${"  ".repeat(depth)}`;
  return tokens.map((token, index) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + getLineBreak();
    }
    if (token === "}" || token === "]") {
      depth--;
      return getLineBreak() + token;
    }
    if (token === ",") return token + getLineBreak();
    if (token === ":") return ": ";
    const className = tokens[index + 1] === ":" ? "key" : token[0] === '"' ? "string" : "literal";
    return createElement("span", className, highlightMatches(token, pattern));
  });
}

function renderInspector(viewer) {
  const { trace, selectedRow: row, filter: { pattern } } = viewer;
  const element = getElement("inspector");
  if (!row) return setChildren(element, createElement("p", "empty", "The trace is empty."));
  const facts = [`${row.kind} from the ${row.sender}`, trace.hasTimes && `at ${row.at.toFixed(3)} s`];
  const pairLabel = `${row.pair > row.index ? "Response" : "Request"} ${describePair(trace, row)}`;
  const renderSource = row.kind === "event" ? highlightMatches : renderJson;
  setChildren(
    element,
    createElement("h3", "", `#${row.index + 1} ${row.label}`),
    createElement("p", "quiet", facts.filter(Boolean).join(" ")),
    row.pair !== null && createButton("link", pairLabel, () => viewer.revealEntry(row.pair)),
    row.findings?.slice(0, PAGE_SIZE).map(finding => renderFinding(viewer, finding)),
    createExpandable("pre", "", row.source, text => renderSource(text, pattern)),
  );
  element.scrollTop = 0;
}

