"""Parses a total out of 100 from a scorer's reply. An ambiguous reply has no total."""

import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from citewell.refine.loop import Review

MAX_REPLY_CHARS = 100_000
MAX_LINE_CHARS = 1000

_NUMBER = r"\d{1,4}(?:\.\d{1,3})?"
_POINTS = r"(?: ?(?:점|点|points?|pts?))?"
_MAX_SCORE = rf"{_POINTS} ?(?:만점|満点)"
_VALUE = re.compile(
    rf"(?:(?P<first>{_NUMBER}){_MAX_SCORE} ?(?:에|중|中|で)? ?)?"
    rf"(?:[\d.+ ]+= ?)?(?P<score>{_NUMBER}){_POINTS}"
    rf"(?: ?\(? ?(?:(?:/|out of) ?(?P<scale>{_NUMBER}){_POINTS}(?: ?(?:만점|満点))?"
    rf"|(?P<last>{_NUMBER}){_MAX_SCORE})\)?| ?(?P<percent>%))?"
    r"(?= ?(?:$|[|(;。、!]|[.,](?!\d)|[-–—] (?!\d)|입니다|이다|으로|です))"
)
_TOTAL = (
    r"합계|총점|총합|(?:종합|최종|전체|총) ?(?:점수|평가)|合計点?|総合(?:得点|評価|スコア|点)?"
    r"|総得?点|total|overall|final(?= score)"
)
_SCORE = r"점수|평점|点数|得点|スコア|score|rating"
# A label must start its clause, or follow one of a few words: "Style total" and "passing total" are not the total.
_LABEL = re.compile(
    r"(?:^|[|.,;。、])[\W\d]*(?:(?:i (?:give|award)(?: it)? )?(?:the|an?|my|its|grand|final|최종|전체|따라서) )?"
    rf"(?:(?P<total>{_TOTAL})(?: ?(?:{_SCORE}|points))?|{_SCORE})"
    r" ?(?:\((?P<note>[^()]{0,30})\))?[\]】]? ?(?:[:=|]|[은는は]|is\b|of\b)? ?\|? ?"
)
_SCALE_NOTE = re.compile(r"만점|満点|out of|max|/|0 ?[-~]")
_JSON_OBJECT_START = re.compile(r'\{\s*"')
_SCALE_KEYS = ("max", "max_score", "out_of", "scale")
_TOTAL_KEYS = (("total", "total_score", "overall", "overall_score", "합계", "총점", "合計"), ("score", "점수"))


def parse_review(reply: str) -> Review:
    """Without a JSON list of findings, the whole reply is the one finding."""
    reply = reply[:MAX_REPLY_CHARS]
    try:
        objects, prose = _split_json_from_prose(reply)
    except ValueError, RecursionError:  # truncated JSON may have lost its total and kept a sub-score
        return Review(None)
    totals = {total for fields in objects for total in _parse_json_totals(fields)} | _parse_prose_totals(prose)
    finding_lists = [fields["findings"] for fields in objects if isinstance(fields.get("findings"), list)]
    findings = tuple(
        finding if isinstance(finding, str) else json.dumps(finding, ensure_ascii=False)
        for finding_list in finding_lists
        for finding in finding_list
    )
    return Review(totals.pop() if len(totals) == 1 else None, findings if finding_lists else (reply.strip(),))


def _split_json_from_prose(reply: str) -> tuple[list[dict[str, Any]], str]:
    objects, prose_parts, offset = [], [], 0
    while match := _JSON_OBJECT_START.search(reply, offset):
        prose_parts.append(reply[offset : match.start()])
        fields, offset = json.JSONDecoder().raw_decode(reply, match.start())
        objects.append({name.lower(): value for name, value in fields.items()})
    return objects, "\n".join([*prose_parts, reply[offset:]])


def _parse_json_totals(fields: dict[str, Any]) -> list[float | None]:
    scale = next((fields[key] for key in _SCALE_KEYS if key in fields), None)
    for keys in _TOTAL_KEYS:
        if matches := [_VALUE.fullmatch(_normalize_text(str(fields[key]))) for key in keys if key in fields]:
            return [_scale_score(match, str(scale)) if match else None for match in matches]
    return []


def _parse_prose_totals(prose: str) -> set[float | None]:
    if match := _VALUE.fullmatch(_normalize_text(prose)):
        # A bare number above 100 is more likely an HTTP status than a score.
        return {_scale_score(match, "")} if match["score"] != match[0] or float(match[0]) <= 100 else set()
    lines = (_normalize_text(line)[:MAX_LINE_CHARS] for line in prose.splitlines())
    scores = [score for line in lines for score in _find_labelled_scores(line)]
    return {value for is_total, value in scores if is_total} or {value for _, value in scores}


def _find_labelled_scores(line: str) -> Iterator[tuple[bool, float | None]]:
    """Yield whether each label names the total, and the score that follows it."""
    for label in _LABEL.finditer(line):
        is_total, note, remainder = bool(label["total"]), label["note"] or "", line[label.end() :]
        cells = [match for cell in remainder.split("|") if (match := _VALUE.fullmatch(cell.strip()))]
        if len(cells) > 1:  # a table row, in which one column is the maximum score
            values = sorted(float(cell["score"]) for cell in cells)
            yield is_total, values[0] if len(values) == 2 and values[1] == 100 else None
        elif (value := _VALUE.match(remainder)) and (not note or _SCALE_NOTE.search(note)):
            yield is_total, _scale_score(value, note)


def _scale_score(value: re.Match[str], note: str) -> float | None:
    """Convert to a score out of 100. The scale is the one in `value`, or else the last number in `note`, or 100."""
    stated_scale = value["first"] or value["scale"] or value["last"] or ("100" if value["percent"] else None)
    scale = float(stated_scale or next(reversed(re.findall(_NUMBER, note)), 100))
    score = float(value["score"])
    return round(100 * score / scale, 2) if 0 < scale >= score else None


def _normalize_text(text: str) -> str:
    return " ".join(re.sub(r"[*_`#]", "", unicodedata.normalize("NFKC", text)).lower().split())
