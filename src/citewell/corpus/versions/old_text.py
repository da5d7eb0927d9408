"""Separates the former wording that a document keeps for reference from the text that it puts in force."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from citewell.corpus.versions import names
from citewell.readers.blocks import Section
from citewell.text.references import ARTICLE_KEY
from citewell.text.sentences import format_table_row, is_table_row

MAX_HEADING_CHARS = 80

_ARTICLE = re.compile(rf"(?:{ARTICLE_KEY}|(?:Article|Section|§) [\w.]+|^\d+(?:\.\d+)+)(?=(?: \(\d+\))?$)")
_SUPPLEMENT = re.compile(r"부칙|별[표지첨]")
_ANNEX = re.compile(r"(?:^|> )\W*(?:별[표지첨]|부록|붙임|참고|(?i:annex|appendix|attachment|schedule|exhibit)\b)")
_DISCLAIMER = re.compile(
    r"(?:아래|다음|이하)의? ?(?:[은는] )?(?:조문|조항|내용|규정|개정 ?전|종전)[^.]{0,40}"
    r"(?:효력[을이] ?(?:잃|없|상실)|폐지[되된]|더 이상 적용|(?:조문|조항|내용|규정)(?:이다|입니다))"
    r"|\b(?:(?:text|wording|sections?|provisions?|clauses?|articles?|rules?) below|(?:following|this|these) "
    r"(?:text|wording|sections?|provisions?|clauses?|articles?|rules?))\b[^.]{0,60}"
    r"(?:no longer (?:appl(?:y|ies)|in (?:force|effect))(?:[.;:]| and)"
    r"|(?:been|was|were|is|are) (?:superseded|repealed))"
    r"|\b(?:this|these) no longer appl(?:y|ies)\.",
    re.IGNORECASE,
)
_TEXT_NOUN = r"(?: ?(?:조문|조항|규정|내용|기준|text|wording|version|rule|policy|provision|clause|value|amount|rate))?"
_OLD_COLUMN = re.compile(
    rf"(?:현 ?행|종 ?전|기 ?존|(?:개정|변경) ?전|구|old|previous|former|before|was|current){_TEXT_NOUN}"
)
_NEW_COLUMN = re.compile(
    r"(?:(?P<proposed>(?:개 ?정|변경) ?\(?안\)?|proposed)"
    r"|(?:개 ?정|변경)(?: ?후)?|신|현 ?행|new|revised|amended|updated|after|now|current)" + _TEXT_NOUN
)


def split_old_text(sections: Sequence[Section]) -> tuple[list[Section], list[Section]]:
    """Return the sections without their old text, and that text. A section that has both appears in both lists."""
    current: list[Section] = []
    old: list[Section] = []
    opener: Section | None = None  # the section in which the present run of old text began
    body_articles: set[str] = set()
    for section in sections:
        if opener and _is_continuation(section, opener, body_articles):
            old.append(section)
            continue
        lines = section.text.split("\n")
        if _is_old_section(section):
            opener = section
            old.append(section)
            continue
        body_articles.add(section.key)
        end = next((index for index, line in enumerate(lines) if _is_old_text_heading(line)), len(lines))
        opener = section if end < len(lines) else None
        kept_lines, old_lines = _split_comparison_tables(lines[:end])
        if old_lines := old_lines + lines[end:]:
            old.append(replace(section, text="\n".join(old_lines)))
        if not old_lines or any(kept_lines):
            current.append(replace(section, text="\n".join(kept_lines)))
    return current, old


def is_annex_key(key: str) -> bool:
    return bool(_ANNEX.search(key))


def _is_old_section(section: Section) -> bool:
    # An article's title is its topic: "제2조(종전 규정)" says what becomes of the former rule.
    is_article = _ARTICLE.search(section.key) and not section.key.endswith(section.title)
    titles = [*section.headings[1:], *([] if is_article else [section.title])]
    is_annex = is_annex_key(section.key)
    if any(names.is_old_text_title(title, is_annex=is_annex or is_annex_key(title)) for title in titles):
        return True
    if any(map(names.has_obsolete_suffix, [*section.headings[1:], section.title])):
        return True
    return is_annex and bool(_DISCLAIMER.search(section.text.partition("\n")[0]))


def _is_old_text_heading(line: str) -> bool:
    """Plain text marks no headings. A list item, a link or a sentence only mentions old text."""
    is_heading = len(line) <= MAX_HEADING_CHARS and not re.match(r"[-*|\d]|.*(?:\.$|\]\()", line)
    return is_heading and names.is_old_text_title(line, is_annex=is_annex_key(line))


def _is_continuation(section: Section, opener: Section, body_articles: set[str]) -> bool:
    if opener.title in section.headings[len(opener.headings) :] and _is_old_section(opener):
        return True
    if not (article := _ARTICLE.search(section.key)):
        return False
    # The articles of an annex or of addenda have its key as their prefix. In the body, old text repeats a number.
    prefix = section.key[: article.start()].strip()
    return bool(_SUPPLEMENT.match(prefix) and opener.key.startswith(prefix)) or (
        not prefix and article[0] in body_articles
    )


def _split_comparison_tables(lines: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return `lines` without the old wording in their comparison tables, and those tables."""
    kept_lines: list[str] = []
    old_lines: list[str] = []
    for is_table, group in groupby(lines, is_table_row):
        block = list(group)
        remainder = list(_remove_old_column(block)) if is_table else block
        kept_lines += remainder
        old_lines += block if remainder != block else []
    return kept_lines, old_lines


def _remove_old_column(table: Sequence[str]) -> Iterator[str]:
    """A table of proposed wording is removed whole, because it does not say which column is in force."""
    header, *rows = ([cell.strip() for cell in row[1:-1].split("|")] for row in table)
    for index in range(len(header) - 1):
        new_column = _NEW_COLUMN.fullmatch(header[index + 1].casefold())
        if not (new_column and _OLD_COLUMN.fullmatch(header[index].casefold())):
            continue
        # Without a number, it is a blank form or a style guide's examples.
        if any(re.search(r"\d", cell) for row in rows for cell in row[index : index + 1]):
            if not new_column["proposed"]:
                yield from (format_table_row(row[:index] + row[index + 1 :]) for row in (header, *rows))
            return
    yield from table
