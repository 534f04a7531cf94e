// DOM construction. Trace text only ever becomes text nodes; the page's CSP forbids HTML sinks.

const CONTROL_CHARACTERS = /[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]/gu;
const MAX_VISIBLE_LENGTH = 10_000;
const MAX_HIGHLIGHTS = 200;

const getElement = id => document.getElementById(id);
const formatNumber = number => number.toLocaleString("en");
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const escapeCharacter = character => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Create an element. `children` may be nested arrays; empty and false values are skipped. */
function createElement(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children.flat(Infinity).filter(Boolean)) {
    element.append(typeof child === "string" ? child.replace(CONTROL_CHARACTERS, escapeCharacter) : child);
  }
  return element;
}

function createButton(className, text, handleClick) {
  const button = createElement("button", className, text);
  button.addEventListener("click", event => {
    event.stopPropagation();
    handleClick();
  });
  return button;
}

function setChildren(element, ...children) {
  element.replaceChildren(...createElement("div", "", children).childNodes);
}

/** Return `text` as children, with the matches of the regular expression `pattern` marked. */
function highlightMatches(text, pattern) {
  if (!pattern) return text;
  const children = [];
  let position = 0;
  for (const match of text.matchAll(new RegExp(pattern, "gi"))) {
    children.push(text.slice(position, match.index), createElement("mark", "", match[0]));
    position = match.index + match[0].length;
    if (children.length >= 2 * MAX_HIGHLIGHTS) break;
  }
  return [children, text.slice(position)];
}

/** Create an element with `render(text)`. A long `text` is truncated until the user expands it. */
function createExpandable(tag, className, text, render) {
  const element = createElement(tag, className, render(text.slice(0, MAX_VISIBLE_LENGTH)));
  if (text.length > MAX_VISIBLE_LENGTH) {
    const label = `… show all ${formatCount(text.length, "character")}`;
    element.append(createButton("link", label, () => setChildren(element, render(text))));
  }
  return element;
}

function formatDuration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(2)} s`;
  return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
}

