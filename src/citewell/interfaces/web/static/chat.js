// The chat page.

import { describeFailure, setUpHeader, signIn } from "./header.js";
import { _, bindText, language, switchLanguage } from "./i18n.js";
import { createElement, createLabel, formatProvisionName, renderChecks, renderOrigin, renderText } from "./render.js";

const MAX_QUESTION_CHARS = 2000;
const WARNING_PROPERTIES = { className: "notice", role: "alert" };
const STATIC_LABELS = {
  "#changes": () => _("What changed"),
  "#pick-date": () => _("Pick a date"),
  "#as-of-bar label": () => _("Rules as of"),
  "#as-of-bar button": () => _("Back to today"),
  "#console": () => _("Console"),
  "#language": () => (language === "ko" ? "English" : "한국어"),
  "#sign-out": () => _("Sign out"),
  "#welcome h2": () => _("Ask about the rules"),
  "#welcome > p": () => _("Every answer cites its provision, as it reads today."),
  "#first-steps p": () =>
    _("There are no documents yet. Upload your rules first; then add your FAQ and confirm its sources."),
  "#first-steps a": () => _("Upload documents"),
  "#ask label": () => _("Your question"),
  "#ask button": () => _("Ask"),
  "#provision form button": () => _("Close"),
};
const RELATION_LABELS = {
  overrides: () => _("This changes or limits the rule above"),
  annex: () => _("From the annex that the rule above refers to"),
};

const conversation = crypto.getRandomValues(new Uint32Array(4)).join("-"); // randomUUID needs HTTPS

const findElement = (selector) => document.querySelector(selector);
const createWarning = (getText) => createLabel("p", getText, WARNING_PROPERTIES);
const postJson = (path, body) =>
  fetch(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

async function askQuestion(question, { rejected = null, asOf = null } = {}) {
  const placeholder = createLabel("p", () => _("Searching the documents…"), { className: "waiting" });
  const container = createElement("div", { className: "reply" }, placeholder);
  const turn = createElement("article", {}, createElement("p", { className: "question" }, question), container);
  findElement("#welcome").hidden = true;
  findElement("#turns").append(turn);
  turn.scrollIntoView();
  try {
    const response = await postJson("api/ask/stream", { question, conversation, rejected, as_of: asOf });
    if (!response.ok) return container.replaceChildren(await renderFailure(response));
    for await (const reply of readJsonLines(response)) {
      container.classList.toggle("historical", Boolean(reply.as_of));
      container.replaceChildren(...renderReply(question, reply));
      turn.scrollIntoView();
    }
  } catch {
    container.querySelector(".waiting")?.replaceWith(await renderFailure(null));
  }
}

async function* readJsonLines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (buffer + chunk.value).split("\n");
    buffer = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
  if (buffer) yield JSON.parse(buffer);
}

async function renderFailure(response) {
  if (response?.status === 401) signIn();
  if (response?.status === 422) return createElement("p", WARNING_PROPERTIES, (await response.json()).detail);
  return createWarning(() => describeFailure(response));
}

function renderReply(question, reply) {
  const isWritten = reply.checks.some(({ name, passed }) => name === "verify" && passed);
  const isQuoted = reply.sources.length && !reply.entry && !isWritten && !reply.changes_since;
  // `answer` repeats the date's heading and the notice for clients that show only text.
  const body = reply.as_of ? reply.answer.split("\n\n").slice(1).join("\n\n") : reply.answer;
  const answer = body.replace(reply.notice ?? "", "").trim();
  return [
    reply.as_of && renderDateLabel(reply.as_of),
    reply.suggested_as_of && renderDateOffer(question, reply.suggested_as_of),
    reply.notice && createElement("p", { className: "notice" }, reply.notice),
    reply.entry && renderVerifiedLabel(reply.question),
    reply.related && renderRelatedQuestion(reply.related.question),
    reply.pending && createLabel("p", () => _("Writing an answer from these…"), { className: "waiting" }),
    isWritten &&
      createLabel("p", () => _("Written by a language model and checked against the quotes below"), {
        className: "label",
      }),
    isQuoted
      ? createLabel("p", () => _("This is what the documents say"), { className: "label" })
      : answer && createElement("p", { className: "answer" }, answer),
    reply.changes_since && renderChangesLink(reply.changes_since),
    ...reply.sources.map((source, index) => renderCitation(source, isWritten ? `[${index + 1}] ` : "", reply.as_of)),
    // A rating would be taken for a verdict on today's answer.
    !(reply.pending || reply.as_of || reply.changes_since) && renderFeedback(question, reply.entry),
    reply.checks.length && renderChecks(reply.checks),
  ].filter(Boolean);
}

function renderDateLabel(date) {
  const badge = createLabel("span", () => _("Rules as of {date}", { date }), { className: "badge" });
  const warning = createLabel("span", () => _("This may not be the rule today."));
  return createElement("p", { className: "label as-of" }, badge, warning);
}

function renderDateOffer(question, date) {
  const properties = { className: "secondary", onclick: () => askQuestion(question, { asOf: date }) };
  return createElement(
    "p",
    { className: "label" },
    createLabel("span", () => _("This reply is from today's rules.")),
    createLabel("button", () => _("See the rules as of {date}", { date }), properties),
  );
}

function renderChangesLink(since) {
  const properties = { className: "secondary", href: `changes?${new URLSearchParams({ since })}` };
  return createElement("p", { className: "label" }, createLabel("a", () => _("See all changes"), properties));
}

function renderVerifiedLabel(question) {
  const badge = createLabel("span", () => _("Verified answer"), { className: "badge" });
  return createElement("p", { className: "label" }, badge, question);
}

function renderRelatedQuestion(question) {
  return createElement(
    "p",
    { className: "label" },
    createLabel("span", () => _("A related question has a verified answer:")),
    createElement("button", { className: "secondary", onclick: () => askQuestion(question) }, question),
  );
}

function renderFeedback(question, entry) {
  const createButton = (getText, onclick) => createLabel("button", getText, { className: "secondary", onclick });
  const ratingButtons = createElement(
    "div",
    { className: "feedback" },
    createButton(() => _("Helpful"), () => sendRating("helpful")),
    createButton(() => _("Not helpful"), () => sendRating("unhelpful")),
  );

  async function sendRating(feedback) {
    const response = await postJson("api/feedback", { question, entry, feedback }).catch(() => null);
    if (!response?.ok) return ratingButtons.append(await renderFailure(response));
    const getText = () => _("Thank you. Your feedback was passed on, without your name.");
    ratingButtons.replaceChildren(createLabel("span", getText, { role: "status" }));
  }

  const rejectButton = entry && createButton(() => _("Not what I asked"), () => askQuestion(question, { rejected: entry }));
  return createElement("div", { className: "feedback" }, rejectButton, ratingButtons);
}

function renderCitation(source, prefix, asOf) {
  const onclick = () => (asOf ? openPastPassage(source, asOf) : openProvision(source));
  const button = createElement("button", { className: "citation", onclick }, prefix, formatProvisionName(source));
  const relation = source.relation && createLabel("p", RELATION_LABELS[source.relation], { className: "relation" });
  return createElement(
    "figure",
    { className: source.relation ?? "" },
    createElement("figcaption", {}, relation, button, renderOrigin(source)),
    createElement("blockquote", {}, renderText(source.quote)),
    source.diff_url && renderChangeNote(source),
  );
}

function renderChangeNote({ changed_on: date, diff_url: href }) {
  return createElement(
    "p",
    { className: "label changed" },
    createLabel("span", () => _("Changed on {date}", { date })),
    createLabel("a", () => _("See what changed"), { href, target: "_blank" }),
  );
}

/** The API has only today's provisions, so this shows the passage that came with the reply. */
function openPastPassage(source, date) {
  const label = renderDateLabel(date);
  showDialog(formatProvisionName(source), [label, renderOrigin(source), renderText(source.text, source.quote)]);
}

async function openProvision(source) {
  const query = new URLSearchParams({ document: source.document, provision: source.provision });
  const response = await fetch(`api/provision?${query}`).catch(() => null);
  const provision = response?.ok ? await response.json() : null;
  const children = provision ? [renderOrigin(provision), renderText(provision.text, source.quote)] : [];
  if (provision?.revision !== source.revision) children.unshift(createWarning(() => describeStaleSource(response)));
  showDialog(formatProvisionName(provision ?? source), children);
}

function showDialog(title, children) {
  findElement("#provision-name").textContent = title;
  findElement("#provision-body").replaceChildren(...children);
  findElement("#provision").showModal();
  findElement("#provision mark")?.scrollIntoView({ block: "nearest" });
}

function describeStaleSource(response) {
  if (response?.ok) {
    return _("This provision has been revised since the answer. Here is its current text; please ask again.");
  }
  if (response?.status === 404) return _("This provision is no longer in the documents. Please ask again.");
  return describeFailure(response);
}

function submitQuestion(event) {
  event.preventDefault();
  const input = findElement("#question");
  const question = input.value.trim();
  if ([...question].length > MAX_QUESTION_CHARS) {
    const warning = createWarning(() => _("The question is too long. Please keep it under 2,000 characters."));
    findElement("#turns").appendChild(warning).scrollIntoView();
  } else if (question) {
    input.value = "";
    askQuestion(question, { asOf: findElement("#as-of").value || null });
  }
}

function toggleDatePicker() {
  const bar = findElement("#as-of-bar");
  bar.hidden = !bar.hidden;
  Object.assign(findElement("#as-of"), { value: "", disabled: bar.hidden });
  findElement("#pick-date").ariaExpanded = String(!bar.hidden);
  findElement(bar.hidden ? "#question" : "#as-of").focus();
}

function translatePlaceholder() {
  findElement("#question").placeholder = _("Your question");
}

document.documentElement.lang = language;
for (const [selector, getText] of Object.entries(STATIC_LABELS)) bindText(findElement(selector), getText);
translatePlaceholder();
findElement("#ask").addEventListener("submit", submitQuestion);
findElement("#pick-date").addEventListener("click", toggleDatePicker);
findElement("#as-of-bar button").addEventListener("click", toggleDatePicker);
findElement("#provision").addEventListener("click", ({ target }) => target.id === "provision" && target.close());
findElement("#language").addEventListener("click", () => switchLanguage().then(translatePlaceholder));

if ((await setUpHeader()).console) {
  findElement("#console").hidden = false;
  const response = await fetch("console/start");
  findElement("#first-steps").hidden = (await response.json()).has_documents !== false;
}
