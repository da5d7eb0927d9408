// Requests and DOM helpers for the console. The server's pages and errors arrive already translated.

import { describeFailure, signIn } from "../header.js";
import { language } from "../i18n.js";
import { renderText } from "../render.js";

class RequestError extends Error {
  /** `status` is undefined if no response arrived. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const findElement = (selector) => document.querySelector(selector);

/** Throws a RequestError whose message can be shown to the curator. */
export async function sendRequest(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (response?.ok) return response;
  if (response?.status === 401) signIn();
  const { problem } = (await response?.json().catch(() => null)) ?? {};
  throw new RequestError(problem ?? describeFailure(response), response?.status);
}

export async function postForm(url, body) {
  const response = await sendRequest(url, { method: "POST", body });
  return response.json();
}

/** The HTML is trusted, because the console's templates escape all text from users and documents. */
export async function fetchFragment(url) {
  const response = await sendRequest(url);
  return enhanceContent(new DOMParser().parseFromString(await response.text(), "text/html").body);
}

/** Render the provisions and the times under `root`, and return `root`. */
export function enhanceContent(root) {
  for (const provision of root.querySelectorAll(".provision")) {
    provision.replaceChildren(renderText(provision.textContent, provision.dataset.quote));
  }
  for (const time of root.querySelectorAll("time")) {
    time.textContent = new Date(time.dateTime).toLocaleString(language, { dateStyle: "medium", timeStyle: "short" });
  }
  return root;
}

export function showToast(text, className = "") {
  Object.assign(findElement("#toast"), { textContent: text, className, hidden: false });
}

export function showError(error) {
  showToast(error.message, "error");
}

export function hideToast() {
  findElement("#toast").hidden = true;
}
