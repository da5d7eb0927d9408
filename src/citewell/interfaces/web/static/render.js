// Builds elements from text. Nothing here parses HTML, so questions and documents cannot inject markup.

import { _, bindText } from "./i18n.js";

const ELLIPSIS = "…";

// Keyed by a check's `name` and `reason`. Functions, so that they are translated again after a language switch.
const CHECK_LABELS = {
  phrasing: () => _("Same wording as a verified question"),
  match: () => _("Match to a verified question"),
  rerank: () => _("Cross-encoder"),
  live: () => _("Its sources are unchanged"),
  relevance: () => _("Relevance of the best passage"),
  verify: () => _("Written answer supported by the quotes"),
};
const FAILURE_LABELS = {
  number: () => _("Not passed: another number"),
  negation: () => _("Not passed: a negation differs"),
  direction: () => _("Not passed: the roles are reversed"),
  subject: () => _("Not passed: another subject"),
  contrast: () => _("Not passed: a known look-alike"),
  overruled: () => _("Not passed: a person labelled it otherwise"),
  ambiguous: () => _("Not passed: several answers have this wording"),
  unjudged: () => _("Not passed: the answer awaits review"),
  off: () => _("Not passed: the gate is off"),
  uncited: () => _("Not passed: no cited answer"),
  language: () => _("Not passed: another language"),
  unsupported: () => _("Not passed: the quotes do not support it"),
  unavailable: () => _("Not passed: the model gave no usable reply"),
};

/** Falsy children are skipped. */
export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

/** An element whose text follows the language switch. */
export function createLabel(tag, getText, properties = {}) {
  return bindText(createElement(tag, properties), getText);
}

export function formatProvisionName({ document_title: documentTitle, provision, title }) {
  const key = provision === "Preamble" ? "" : provision.replaceAll(" > ", " › ");
  const prefix = key.startsWith(documentTitle) ? "" : documentTitle;
  return [prefix, key, provision.includes(title) ? "" : `(${title})`].filter(Boolean).join(" ");
}

export function renderOrigin({ document: documentId, revised, page }) {
  const getText = () =>
    [documentId, page && _("p. {page}", { page }), _("As of {date}", { date: revised })].filter(Boolean).join(" · ");
  return createLabel("p", getText, { className: "origin" });
}

/** Paragraphs and tables, with the lines of `quote` highlighted. */
export function renderText(text, quote = "") {
  const quoteLines = quote.split("\n").filter((line) => line && line !== ELLIPSIS);
  const blocks = [];
  let table = null;
  for (const line of text.split("\n")) {
    const start = quoteLines.length ? line.indexOf(quoteLines[0]) : -1;
    const highlight = start < 0 ? "" : quoteLines.shift();
    if (line.startsWith("| ")) {
      const cellTag = table ? "td" : "th";
      if (!table) {
        table = createElement("table");
        blocks.push(createElement("div", { className: "table" }, table));
      }
      table.append(renderRow(line, cellTag, Boolean(highlight)));
    } else if (line === ELLIPSIS && table) {
      // Omitted rows: the table continues, so the next row is not a header.
      table.append(createElement("tr", {}, createElement("td", { colSpan: table.rows[0].cells.length }, line)));
    } else {
      table = null;
      const parts = highlight
        ? [line.slice(0, start), createElement("mark", {}, highlight), line.slice(start + highlight.length)]
        : [line];
      blocks.push(createElement("p", {}, ...parts));
    }
  }
  return createElement("div", { className: "text" }, ...blocks);
}

function renderRow(line, cellTag, isHighlighted) {
  const cells = line.replace(/^\| | \|$/g, "").split(" | ");
  const renderCell = (cell) => createElement(cellTag, {}, isHighlighted ? createElement("mark", {}, cell) : cell);
  return createElement("tr", {}, ...cells.map(renderCell));
}

export function renderChecks(checks) {
  const headings = [() => _("Check"), () => _("Score"), () => _("Threshold"), () => _("Verdict")];
  const headerRow = createElement("tr", {}, ...headings.map((getText) => createLabel("th", getText)));
  return createElement(
    "details",
    {},
    createLabel("summary", () => _("Why this reply?")),
    createElement("table", {}, headerRow, ...checks.map(renderCheck)),
  );
}

function renderCheck({ name, score, threshold, passed, reason }) {
  const getVerdict = passed ? () => _("Passed") : (FAILURE_LABELS[reason] ?? (() => _("Not passed")));
  return createElement(
    "tr",
    {},
    createLabel("td", CHECK_LABELS[name] ?? (() => name)),
    ...[score, threshold].map((value) => createElement("td", {}, value?.toFixed(2) ?? "–")),
    createLabel("td", getVerdict),
  );
}
