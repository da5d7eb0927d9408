// Translation from the server's gettext catalogue.

import negotiatedCatalogue from "/catalogue.js";

const COOKIE_MAX_AGE_SECONDS = 365 * 24 * 3600;
const textSources = new WeakMap();

let messages = negotiatedCatalogue.messages;
export let language = negotiatedCatalogue.language;

/** Translate `msgid` and fill in its `{name}` placeholders. Pass a string literal, so that Babel extracts it. */
export function _(msgid, parameters = {}) {
  const template = Object.hasOwn(messages, msgid) ? messages[msgid] : msgid;
  return template.replace(/\{(\w+)\}/g, (placeholder, name) => parameters[name] ?? placeholder);
}

/** Set the element's text to `getText()`, now and after every language switch. Returns the element. */
export function bindText(element, getText) {
  textSources.set(element, getText);
  element.dataset.translated = "";
  element.textContent = getText();
  return element;
}

/** Switch without a reload. The cookie makes server-rendered pages follow. */
export async function switchLanguage() {
  const nextLanguage = language === "ko" ? "en" : "ko";
  document.cookie = `language=${nextLanguage}; path=/; max-age=${COOKIE_MAX_AGE_SECONDS}; samesite=lax`;
  ({ language, messages } = (await import(`/catalogue.js?language=${nextLanguage}`)).default);
  document.documentElement.lang = language;
  for (const element of document.querySelectorAll("[data-translated]")) {
    element.textContent = textSources.get(element)();
  }
}
