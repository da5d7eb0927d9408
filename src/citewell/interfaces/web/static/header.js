// Shared by the chat page and the console: the signed-in user, and the messages for failed requests.

import { _ } from "./i18n.js";

/** Show the sign-out button if it applies, and return the response of /api/me. */
export async function setUpHeader() {
  const response = await fetch("/api/me").catch(() => null);
  if (response?.status === 401) signIn();
  const user = response?.ok ? await response.json() : {};
  const signOutButton = document.querySelector("#sign-out");
  signOutButton.hidden = !user.sign_out;
  signOutButton.title = user.name ?? "";
  signOutButton.onclick = async () => {
    await fetch(user.sign_out, { method: "POST", redirect: "manual" });
    signIn();
  };
  return user;
}

export function signIn() {
  location.assign(`/signin?${new URLSearchParams({ next: location.pathname + location.search })}`);
}

/** The translated message for a failed request. `response` is null if none arrived. */
export function describeFailure(response) {
  if (!response) return _("The server cannot be reached. Please try again.");
  switch (response.status) {
    case 403:
      return _("You are not allowed to do this.");
    case 413:
      return _("That is too large. Send at most 100 MB at a time.");
    case 429:
      return _("That was too much at once. Please wait a moment and try again.");
    case 503:
      return _("The server is busy or not ready. Please try again in a moment.");
    default:
      return _("Something went wrong on the server. Please try again.");
  }
}
