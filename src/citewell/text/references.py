"""How rules number their articles and annexes, and how text refers to them."""

import re

# Pattern fragments without capture groups. Each matches the spellings of one kind of number.
ARTICLE_NUMBER = r"제 ?\d+ ?조(?:의 ?\d+)?"
UNIT_NUMBER = r"제 ?\d+ ?[조항호장절](?:의\d+)?"  # an article, paragraph, item, chapter or section
ARTICLE_KEY = r"제\d+조(?:의\d+)?"  # the normalised spelling, as in a provision's key

REFERENCE = re.compile(
    r"(?P<addenda>부칙 ?(?:제? ?(?P<act>\d+) ?호 ?)?)?"
    r"(?:제 ?)?(?<![\d.,])(?P<article>\d{1,4}) ?조(?! ?원|[건치사직])(?: ?의 ?(?P<branch>\d+))?"
    r"|(?P<annex>별표|별지|별첨) ?제?(?P<annex_number>\d+(?:의\d+)?)"
    r"|(?:\b(?:article|art\.?|section|sec\.?|clause)|§) ?(?P<number>\d+(?:\.\d+)*[a-z]?)\b",
    re.IGNORECASE,
)


def format_article_key(number: str, branch: str | None) -> str:
    return f"제{int(number)}조" + (f"의{int(branch)}" if branch else "")


def list_reference_keys(match: re.Match[str]) -> list[str]:
    """Return the provision keys that a match of REFERENCE can mean."""
    if match["article"]:
        addenda = ["부칙" if match["addenda"] else "", f"제{match['act']}호" if match["act"] else ""]
        return [" ".join(filter(None, [*addenda, format_article_key(match["article"], match["branch"])]))]
    if match["annex"]:
        return [f"{match['annex']} {match['annex_number']}"]
    return [f"{prefix}{match['number']}" for prefix in ("Article ", "Section ", "§ ", "")]
