"""Normal forms that decide when two texts are equal."""

import re
import unicodedata

from citewell.core.files import compute_digest
from citewell.core.messages import Language

MAX_QUESTION_CHARS = 2000
HANGUL = re.compile(r"[가-힣]")
_INVISIBLE_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\xad\u200b\u2060\ufeff\ud800-\udfff]")
# Korean wraps inside words, so a space is significant only between two Latin letters or digits.
_INSIGNIFICANT_SPACE = re.compile(r"(?<![A-Za-z0-9]) | (?![A-Za-z0-9])")
_BULLET = re.compile(r"[•◦▪]")  # a PDF does not distinguish a typed bullet from a list marker


def normalize_text(text: str) -> str:
    """Collapse whitespace to single spaces, remove invisible characters and convert to NFC."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE_CHARACTER.sub("", text).split()))


def extract_alphanumerics(text: str) -> str:
    """Keep only case-folded letters and digits, for comparisons that ignore spacing and markup."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text)).casefold()


def normalize_question(question: str) -> str:
    """Ignore case, spacing and final punctuation. Other punctuation is significant: 1.5일 is not 1~5일."""
    return normalize_text(unicodedata.normalize("NFKC", question)).casefold().rstrip("?!. ")


def compute_revision(title: str, text: str) -> str:
    """Hash a provision, ignoring line wrapping and bullet style."""
    return compute_digest(
        *(_INSIGNIFICANT_SPACE.sub("", " ".join(_BULLET.sub("-", part).split())) for part in (title, text))
    )


def detect_language(text: str) -> Language:
    return "ko" if HANGUL.search(text) else "en"
