// The review queue. A card is fetched only when it is shown, so it reflects all earlier verdicts.

import { _ } from "../i18n.js";
import { createElement } from "../render.js";
import { fetchFragment, findElement, hideToast, postForm, showError, showToast } from "./common.js";

const UNDO_STORAGE_KEY = "undoStack"; // in sessionStorage, so that undo works after a reload
const DISMISSIBLE_GROUPS = ["missed", "sample"]; // these come from the log; a golden row must be judged
const FOCUS_STEPS = { ArrowDown: 1, ArrowUp: -1 };
const QUOTE_SCROLL_MARGIN_PX = 40;

const review = findElement("#review");
const card = findElement("#card");
const isSingleItem = "single" in review.dataset;
const undoStack = JSON.parse(sessionStorage.getItem(UNDO_STORAGE_KEY) ?? "[]");
let currentItem = null;

const listItems = () => [...review.querySelectorAll("li[data-kind]")];
const isPending = (item) => !item.classList.contains("done");
const isChangeKey = (itemKey) => itemKey.startsWith("change=");
const findItem = (itemKey) => listItems().find(({ dataset }) => getItemKey(dataset) === itemKey);
const listCheckboxes = () => [...card.querySelectorAll("[type=checkbox]")];
const findOpenEditor = () => findElement("#edit:not([hidden])");
const markGateBusy = () => findElement("#gate")?.setAttribute("aria-busy", "true"); // page.js then polls faster

/** The key of an entry or a question is also the query string of its own page. */
function getItemKey(dataset) {
  return new URLSearchParams({ [dataset.kind]: dataset[dataset.kind] }).toString();
}

/** Input is ignored while `action` runs, so that no verdict applies to a card that the curator has not seen. */
async function runExclusively(action) {
  if (review.ariaBusy) return;
  review.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    showError(error);
    if (error.status === 409 && !findOpenEditor()) await showItem(currentItem);
  } finally {
    review.ariaBusy = null;
    findElement("#undo").disabled = !undoStack.length;
    sessionStorage.setItem(UNDO_STORAGE_KEY, JSON.stringify(undoStack));
  }
}

/** A null `item` shows that the queue is empty. */
async function showItem(item, query = "") {
  currentItem?.removeAttribute("aria-current");
  currentItem = item;
  if (!isSingleItem) {
    findElement("#finished").hidden = Boolean(item);
    findElement("#reason").textContent = item?.dataset.reason ?? "";
  }
  if (!item) return card.replaceChildren();
  item.ariaCurrent = "true";
  const sidebar = item.closest("aside");
  sidebar?.scrollTo({ top: item.offsetTop - sidebar.clientHeight / 2 });
  card.replaceChildren(await fetchCard(item.dataset, query));
  if (isSingleItem || !DISMISSIBLE_GROUPS.includes(item.dataset.group)) card.querySelector("[value=dismiss]")?.remove();
  card.focus({ preventScroll: true });
  for (const quote of card.querySelectorAll(".provision mark")) {
    quote.closest(".provision").scrollTop ||= quote.offsetTop - QUOTE_SCROLL_MARGIN_PX;
  }
}

async function fetchCard({ kind, entry, question, change }, query) {
  try {
    const parameters = new URLSearchParams({ kind, entry, question, change, query });
    const fragment = await fetchFragment(`/console/card?${parameters}`);
    return fragment.firstElementChild;
  } catch (error) {
    const message = error.status === 404 ? _("This answer has been retired.") : error.message;
    return createElement("p", { className: "panel" }, message);
  }
}

/** Search `items` from the one after the current item, and wrap around. */
function findPendingItem(items) {
  const startIndex = items.indexOf(currentItem) + 1;
  return [...items.slice(startIndex), ...items.slice(0, startIndex)].find(isPending) ?? null;
}

const showNextItem = () => showItem(findPendingItem(listItems()));
const showPreviousItem = () => showItem(findPendingItem(listItems().toReversed()));

function setItemDone(item, isDone) {
  if (isSingleItem || item.classList.contains("done") === isDone) return;
  item.classList.toggle("done", isDone);
  adjustCount(item.closest("section"), isDone ? -1 : 1);
}

function adjustCount(section, delta) {
  const counter = section.querySelector(".count");
  const count = Number(counter.dataset.count) + delta;
  counter.dataset.count = count;
  counter.textContent = count.toLocaleString();
  section.hidden = false;
}

/** A verdict on a change adds and removes other items, so the list is fetched again. Shows `itemKey` if it is listed. */
async function reloadItems(itemKey) {
  const fragment = await fetchFragment("/console");
  for (const section of fragment.querySelectorAll("aside section:not(#sample)")) {
    document.getElementById(section.id).replaceWith(section);
  }
  await showItem(findItem(itemKey) ?? listItems().find(isPending) ?? null);
}

async function submitVerdict(form, submitter) {
  if ("slow" in form.dataset) showToast(_("Working…"), "loading");
  else hideToast();
  const url = submitter?.getAttribute("formaction") ?? form.action;
  const receipt = await postForm(url, new FormData(form, submitter));
  const { undo: verdictId, held: heldEntryId, confirmed_count: confirmedCount } = receipt;
  const itemKey = getItemKey(currentItem?.dataset ?? { kind: "entry", entry: heldEntryId });
  undoStack.push({ verdictId, itemKey });
  if (isSingleItem) showToast(_("Saved."));
  else hideToast();
  markGateBusy();
  if (!currentItem) return location.assign(`/console/one?${itemKey}`); // a new entry still needs its source
  if (isChangeKey(itemKey)) {
    showToast(confirmedCount ? `${_("Answers back in use:")} ${confirmedCount.toLocaleString()}` : _("Saved."));
    return reloadItems(itemKey);
  }
  if (heldEntryId || isSingleItem) return showItem(currentItem);
  setItemDone(currentItem, true);
  await showNextItem();
  const hasUnlistedItems = [...review.querySelectorAll(".count")].some((counter) => Number(counter.dataset.count));
  if (!currentItem && hasUnlistedItems) location.reload();
}

async function undoVerdict() {
  const { verdictId, itemKey } = undoStack.at(-1);
  showToast(_("Working…"), "loading");
  try {
    await postForm("/console/undo", new URLSearchParams({ verdict_id: verdictId }));
  } catch (error) {
    if (error.status === 404 || error.status === 422) undoStack.pop(); // a retry cannot succeed
    throw error;
  }
  undoStack.pop();
  showToast(_("Undone."));
  markGateBusy();
  if (isChangeKey(itemKey)) return isSingleItem ? location.assign("/console") : reloadItems(itemKey);
  const item = findItem(itemKey);
  if (!item) return location.assign(`/console/one?${itemKey}`);
  setItemDone(item, false);
  await showItem(item);
}

async function appendSamples() {
  const listedKeys = new Set(listItems().map(({ dataset }) => getItemKey(dataset)));
  const fragment = await fetchFragment("/console/samples");
  const samples = [...fragment.children].filter(({ dataset }) => !listedKeys.has(getItemKey(dataset)));
  findElement("#sample ol").append(...samples);
  if (samples.length) adjustCount(findElement("#sample"), samples.length);
}

function setEditing(isEditing) {
  findElement("#edit").hidden = !isEditing;
  findElement("#view").hidden = isEditing;
  (isEditing ? findElement("#edit [name=answer]") : card).focus();
}

function moveCheckboxFocus(step) {
  const checkboxes = listCheckboxes();
  const index = checkboxes.findIndex((checkbox) => checkbox.closest("li").contains(document.activeElement));
  const checkbox = checkboxes[Math.max(index + step, 0)];
  checkbox?.focus({ preventScroll: true });
  checkbox?.closest("li").scrollIntoView({ block: "nearest" });
}

function toggleAllCheckboxes() {
  const isChecked = !listCheckboxes().every((checkbox) => checkbox.checked);
  for (const checkbox of listCheckboxes()) checkbox.checked = isChecked;
  updateCheckedCount();
}

function updateCheckedCount() {
  const count = listCheckboxes().filter((checkbox) => checkbox.checked).length;
  card.querySelector("[data-checked-count]")?.replaceChildren(count.toLocaleString());
}

/** Shortcuts use `event.code`, the physical key, because a Korean IME changes `event.key`. */
function handleShortcut(event) {
  const { code, target, ctrlKey, metaKey, altKey } = event;
  const editor = findOpenEditor();
  if (editor && code === "Enter" && (ctrlKey || metaKey)) return editor.requestSubmit();
  if (code === "Escape" && !event.isComposing) {
    return editor ? editor.querySelector("[type=reset]")?.click() : card.focus();
  }
  const isTyping = editor || target.matches("input:not([type=checkbox]), textarea");
  if (isTyping || ctrlKey || metaKey || altKey || review.ariaBusy) return;
  if (code in FOCUS_STEPS && listCheckboxes().length) {
    event.preventDefault();
    return moveCheckboxFocus(FOCUS_STEPS[code]);
  }
  // Enter on a checkbox toggles it; by default it would submit the whole batch.
  const isToggling = event.key === "Enter" && target.matches("[type=checkbox]");
  const control = isToggling ? target : code && review.querySelector(`[data-key~="${code}"]`);
  if (!control) return;
  event.preventDefault();
  if (event.repeat) return;
  if (control.matches("[type=search]")) control.select();
  else control.click();
}

function handleSubmit(event) {
  const { target: form, submitter } = event;
  if (!card.contains(form)) return;
  event.preventDefault();
  if ("verdict" in form.dataset) runExclusively(() => submitVerdict(form, submitter));
  else runExclusively(() => showItem(currentItem, form.elements.query.value));
}

function handleClick({ target }) {
  const item = target.closest("li[data-kind]");
  const action = { undo: undoVerdict, skip: showNextItem, back: showPreviousItem }[target.closest("button")?.id];
  if (target.closest("[data-edit]")) setEditing(true);
  else if (target.closest("[data-toggle-all]")) toggleAllCheckboxes();
  else if (action) runExclusively(action);
  else if (item) runExclusively(() => showItem(item));
}

document.addEventListener("keydown", handleShortcut);
review.addEventListener("submit", handleSubmit);
review.addEventListener("reset", () => setEditing(false));
review.addEventListener("change", updateCheckedCount);
review.addEventListener("click", handleClick);

await runExclusively(() => listItems().length && showNextItem());
if (!isSingleItem) {
  if (!currentItem) card.append(createElement("p", { className: "panel loading" }, _("Working…")));
  await appendSamples().catch(showError);
  if (!currentItem) await runExclusively(showNextItem);
}
