// Behaviour of every console page: form submission, and polling for jobs and for the gate's status.

import { setUpHeader } from "../header.js";
import { _, switchLanguage } from "../i18n.js";
import {
  enhanceContent,
  fetchFragment,
  findElement,
  hideToast,
  postForm,
  sendRequest,
  showError,
  showToast,
} from "./common.js";

const JOB_POLL_INTERVAL_MS = 1000;
const POLL_INTERVAL_MS = 2000;
const IDLE_POLL_INTERVAL_MS = 20_000;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

async function submitForm(form) {
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const data = new FormData(form);
  form.inert = true;
  showToast(_("Working…"), "loading");
  try {
    const { job, saved } = (await postForm(form.action, data)) ?? {};
    if (job) await waitForJob(job);
    if (saved) showToast(_("Saved."));
    else location.reload();
  } catch (error) {
    showError(error);
  }
  form.inert = false;
  for (const input of form.querySelectorAll("[type=file]")) input.value = "";
}

async function waitForJob(name) {
  while (true) {
    const response = await sendRequest(`/console/job?name=${name}`);
    if (!(await response.json()).running) return;
    await sleep(JOB_POLL_INTERVAL_MS);
  }
}

/** Polls at the short interval only while the gate is recalibrating. */
async function pollGateStatus() {
  for (let idleMs = 0; ; idleMs += POLL_INTERVAL_MS) {
    await sleep(POLL_INTERVAL_MS);
    if (!document.hidden && (findElement("#gate").ariaBusy || idleMs >= IDLE_POLL_INTERVAL_MS)) {
      idleMs = 0;
      const fragment = await fetchFragment("/console/gate").catch(() => null);
      if (fragment) findElement("#gate").replaceWith(fragment.firstElementChild);
    }
  }
}

async function pollGeneration() {
  while (findElement("[data-auto-refresh]")) {
    await sleep(POLL_INTERVAL_MS);
    const fragment = await fetchFragment(location.href).catch(() => null);
    if (fragment) findElement("#generation").replaceWith(fragment.querySelector("#generation"));
  }
}

async function showAuditSummary() {
  const fragment = await fetchFragment("/console/audit-summary").catch(() => null);
  if (fragment) findElement("#audit-summary").append(...fragment.children);
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.matches("[method=post]:not([data-verdict])")) return; // queue.js submits the verdicts
  event.preventDefault();
  // Enter in the subdirectory field submits the form before a file is chosen.
  const fileInput = form.querySelector("[type=file]");
  if (fileInput && !fileInput.files.length) fileInput.click();
  else submitForm(form);
});
document.addEventListener("change", ({ target }) => {
  if ("autoSubmit" in target.dataset) target.form.requestSubmit();
});
findElement("#toast").addEventListener("click", hideToast);
findElement("#language").addEventListener("click", () => switchLanguage().finally(() => location.reload()));

enhanceContent(document);
setUpHeader();
pollGeneration();
if (findElement("#gate")) pollGateStatus();
if (findElement("#audit-summary")) showAuditSummary();
const runningJob = findElement("[data-job]")?.dataset.job;
if (runningJob) waitForJob(runningJob).then(() => location.reload());
