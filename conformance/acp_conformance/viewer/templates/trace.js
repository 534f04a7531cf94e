// The data of one process, as page.py serializes it, and the filters on it.

const LEVEL_CLASSES = { MUST: "failed", SHOULD: "warned", INFO: "noted" };
const LANE_COUNT = 4;

const getLevelClass = finding => LEVEL_CLASSES[finding.level];
/** The index of the offending entry, or of the last entry for a finding on the whole connection. */
const getFindingIndex = (trace, finding) => finding.entries.at(-1) ?? trace.rows.length - 1;

function parseTrace(element) {
  const trace = JSON.parse(element.textContent);
  trace.rows = trace.rows.map(([sender, at, kind, label, summary, session, pair, source], index) => (
    { index, sender, at, kind, label, summary, session, pair, source, findings: null, item: null, lanes: 0, lane: -1 }
  ));
  trace.omittedCount = trace.rows.filter(row => row.kind === "omitted").length;
  for (const item of trace.items) for (const index of item.entries) trace.rows[index].item = item;
  for (const finding of trace.findings) {
    const row = trace.rows[getFindingIndex(trace, finding)];
    if (row) (row.findings ??= []).push(finding);
  }
  trace.turnsByEnd = new Map(trace.turns.map(([prompt, firstChunk, end]) => [end, { prompt, firstChunk }]));
  assignLanes(trace.rows);
  return trace;
}

/** Give each answered request a `lane` for its bracket. `lanes` is a bit mask of those in use. */
function assignLanes(rows) {
  let lanes = 0;
  for (const row of rows) {
    if (row.pair > row.index) {
      const freeLane = 31 - Math.clz32(~lanes & (lanes + 1));
      if (freeLane < LANE_COUNT) {
        row.lane = rows[row.pair].lane = freeLane;
        lanes |= 1 << freeLane;
      }
    }
    row.lanes = lanes;
    if (row.lane >= 0 && row.pair < row.index) lanes &= ~(1 << row.lane);
  }
}

/** Match `query` literally and case-insensitively, also in its JSON-escaped form. */
function compileQuery(query) {
  const forms = [query, JSON.stringify(query).slice(1, -1)];
  return query && new RegExp(forms.map(form => form.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|"), "i");
}

function matchesFields(row, filter) {
  return row.kind !== "omitted"
    && (!filter.sender || row.sender === filter.sender)
    && (!filter.label || row.label === filter.label || row.label.startsWith(`${filter.label} `))
    && (!filter.session || row.session === filter.session)
    && (!filter.onlyProblems || row.findings !== null || row.kind === "error");
}

function matchesQuery(row, { pattern }) {
  return !pattern || pattern.test(row.source) || pattern.test(row.label)
    || Boolean(row.findings?.some(finding => pattern.test(finding.rule)));
}

function filterRows(trace, filter) {
  return trace.rows.filter(row => matchesFields(row, filter) && matchesQuery(row, filter));
}

/** The query may also match an item's joined text, and so span several chunks. */
function filterItems(trace, filter) {
  const { pattern } = filter;
  return trace.items.filter(item => {
    const hasMatch = pattern && (pattern.test(item.text) || item.sections.some(([, , text]) => pattern.test(text)));
    return item.entries.some(index => (
      matchesFields(trace.rows[index], filter) && (hasMatch || matchesQuery(trace.rows[index], filter))
    ));
  });
}

