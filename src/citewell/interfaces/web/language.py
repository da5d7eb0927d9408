"""Language negotiation, and the gettext catalogue for templates and scripts."""

import json
from functools import cache, partial
from typing import TYPE_CHECKING

from starlette.requests import Request
from starlette.responses import Response

from citewell.core.files import compute_digest
from citewell.core.messages import LANGUAGES, Language, Message, load_catalogue, translate

if TYPE_CHECKING:  # imported on use, so that the server starts listening sooner
    from jinja2 import Environment

CATALOGUE_PATH = "/catalogue.js"
LANGUAGE_COOKIE = "language"  # set by static/i18n.js
DEFAULT_LANGUAGE: Language = "en"

_LANGUAGE_BY_CODE: dict[str, Language] = {language: language for language in LANGUAGES}


def negotiate_language(request: Request) -> Language:
    """Prefer the language cookie, then the supported language with the highest q-value in Accept-Language."""
    if language := _LANGUAGE_BY_CODE.get(request.cookies.get(LANGUAGE_COOKIE, "")):
        return language
    from werkzeug.http import parse_accept_header

    for tag, quality in parse_accept_header(request.headers.get("accept-language")):
        if quality > 0 and (language := _LANGUAGE_BY_CODE.get(tag.partition("-")[0].lower())):
            return language
    return DEFAULT_LANGUAGE


@cache
def create_template_environment(package: str, language: Language) -> Environment:
    """Load templates from `package`'s `templates` directory, with `language`, `_()` and the `translate` filter."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    def translate_template(template: str, /, **parameters: object) -> str:
        return translate(Message(template, **parameters), language)

    environment = Environment(
        loader=PackageLoader(package), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals |= {"language": language, "_": translate_template}
    environment.filters["translate"] = partial(translate, language=language)
    return environment


def get_catalogue_script(request: Request, language: Language | None = None) -> Response:
    """Serve the catalogue as an ES module, in the negotiated language unless the query names one."""
    script, etag = _build_catalogue_script(language or negotiate_language(request))
    headers = {"ETag": etag, "Vary": "Accept-Language, Cookie"}
    if etag in request.headers.get("if-none-match", ""):
        return Response(status_code=304, headers=headers)
    return Response(script, media_type="text/javascript", headers=headers)


@cache
def _build_catalogue_script(language: Language) -> tuple[str, str]:
    """Return the script and its ETag."""
    catalogue = json.dumps({"language": language, "messages": load_catalogue(language)}, ensure_ascii=False)
    script = f"export default {catalogue};\n"
    return script, f'"{compute_digest(script)}"'
