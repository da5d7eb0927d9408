"""Recognises a question about what changed in the rules, such as "올해 뭐가 바뀌었어요?".

Every word must belong to that kind of question or name a topic. A question with a topic is answered from the change log
only if a changed provision's title has the topic's words, so "How do I change my address?" never is.
"""

import re
from dataclasses import dataclass
from datetime import date

from citewell.text.periods import find_period

MAX_CHANGE_QUESTION_CHARS = 120
MAX_TOPIC_WORDS = 3

_CHANGE_WORD = re.compile(
    r"바[뀌뀐뀜꼈껴]|달라|변[경동화한했]|개정|수정|신설|업데이트|새로|chang|updat|amend|added|removed|revis|\bnew\b|differ|modif",
    re.IGNORECASE,
)
_OPEN_END = re.compile(
    r"\b(?:since|after|from)\b|부터|이후|이래|뒤로|[랑과와] ?비교|보다|대비|\bcompared\b", re.IGNORECASE
)

_PARTICLE = r"(?:들)?(?:에서|에는|에도|으로|부터|까지|이랑|하고|보다|[은는이가을를에의도만중과와랑로좀]){0,3}"
_COPULA = r"(?:이?[야요죠]|[이예에]+요|[인일]?[가지데]요?|입니까|임|니|냐)?"
_KOREAN_THING = r"(?:[것거게건걸점]|내용|사항|부분|내역|이력|목록)"
_KOREAN_CHANGE = re.compile(
    r"(?:바뀌었|바꼈|바뀜|달라졌|변했|(?:변경|개정|수정|신설|업데이트|추가)(?:됐|되었|되였)|생겼)\w*"
    rf"|(?:바뀐|바뀌는|달라진|달라지는|변한|새로운|생긴|(?:변경|개정|수정|신설|업데이트|추가)된){_KOREAN_THING}?{_PARTICLE}{_COPULA}"
    rf"|(?:변경|변동|개정|수정|업데이트) ?(?:내용|사항|내역|이력|점|목록|있었\w*){_PARTICLE}{_COPULA}"
)
_KOREAN_FILLER = re.compile(
    rf"(?:{_KOREAN_THING}|뭐|무엇|무슨|뭔가?|뭘|머|어떤|어느|어디|어떻게|회사|사내|우리|저희|규정|규칙|사규|내규|정책|제도"
    rf"|조항|문서|지침|핸드북|새로|새롭게|새|혹시|좀|다|전부|모두|전체|주요|그동안|동안|사이|간|들어서?|이후|이래|뒤|대비|또"
    rf"|관련|관련해서|대해|대해서|기준|말고|간단히|한눈에|보고|){_PARTICLE}{_COPULA}"
    r"|(?:있|없|알려|보여|정리|요약|말해|설명|궁금|알고|싶|주세요|줘|주실|줄래|부탁|비교)\w*"
)
# "계좌번호가 바뀌었어요" reports the asker's own change.
_KOREAN_REQUEST = re.compile(
    r"뭐|무엇|무슨|뭔|어떤|어떻게|어디|있|없|알려|보여|정리|요약|내역|이력|목록|사항|[것거게점]\b|내용"
)
_KOREAN_SUFFIX = re.compile(rf"(?<=\w\w){_PARTICLE}$")

_ENGLISH_CHANGE = re.compile(
    r"\b(?:what|which|any\w*|something|ha(?:s|ve)|were|was|list|show|give|catch)\b.*"
    r"\b(?:changed|changing|added|removed|updated|amended|revised|modified|changes|updates|amendments|revisions)\b"
    r"|\b(?:what(?: is| s|s)|any\w*)(?: \w+)? (?:new|different)\b|\bdid\b.*\bchange\b"
    r"|^(?:\w+ ){0,4}(?:changes|updates|amendments|revisions|changelog|change (?:log|history))\b"
)
_ENGLISH_IDIOM = re.compile(
    r"\b(?:need to know|(?:can|could) you|quick question)\b|\bhow(?= ha(?:s|ve) | did )"
    r"|\bi (?:ve been|have been|was) (?:away|on leave)\b"
)
_ENGLISH_FILLER = frozenset(
    """a about added after all amended amendments an and any anything are at aware been catch change changed changelog
    changes changing company compared did different do document documents during employee everything exactly far for
    from get give got had handbook has have hello here hey hi history i in is know last list log made me modified most
    much new of on or our over overview please policies policy provisions regarding regulations removed revised
    revisions rule rulebook rules s sections see should show since so something summarise summarize summary tell that
    the there they things to up updated updates us want was we were what whats which with within you""".split()
)


@dataclass(frozen=True, kw_only=True)
class ChangeQuestion:
    since: date | None  # None if it names no period
    until: date | None
    topic_words: tuple[str, ...]


def parse_change_question(question: str, today: date) -> ChangeQuestion | None:
    if len(question) > MAX_CHANGE_QUESTION_CHARS or not _CHANGE_WORD.search(question):
        return None
    period, text = find_period(question, today), question
    if period:
        text = f"{question[: period.span[0]]} {question[period.span[1] :]}"
        if second_period := find_period(text, today):  # as in "최근 올해"
            text = f"{text[: second_period.span[0]]} {text[second_period.span[1] :]}"
    text = _ENGLISH_IDIOM.sub(" ", " ".join(re.findall(r"\w+", text.casefold())))
    if _KOREAN_CHANGE.search(text):
        words = _KOREAN_CHANGE.sub(" ", text).split()
        topic_words = [_KOREAN_SUFFIX.sub("", word) for word in words if not _KOREAN_FILLER.fullmatch(word)]
        if topic_words and not _KOREAN_REQUEST.search(text):
            return None
    elif _ENGLISH_CHANGE.search(text):
        topic_words = [word for word in text.split() if word not in _ENGLISH_FILLER]
    else:
        return None
    if len(topic_words) > MAX_TOPIC_WORDS or (period and period.first > today):
        return None
    has_end = period and period.last < today and not _OPEN_END.search(question)
    return ChangeQuestion(
        since=period.first if period else None,
        until=period.last if period and has_end else None,
        topic_words=tuple(topic_words),
    )
