// The header of the changes page. The server renders the rest.

import { setUpHeader } from "../header.js";
import { switchLanguage } from "../i18n.js";

document.querySelector("#language").addEventListener("click", () => switchLanguage().then(() => location.reload()));
await setUpHeader();
