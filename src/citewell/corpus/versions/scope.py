"""Classifies the words that distinguish similar documents: whom a rule covers, or only where it is filed."""

import re
from functools import cache

MAX_PLACE_NAME_WORDS = 3

# Kinds of site, legal entity and staff.
_SCOPE_WORD = re.compile(
    r"\w*(?:지사|지점|지부|공장|사업장|사업소|영업소|사무소|연구소|법인|자회사|계열사|본사|캠퍼스|[^\W재]직|임원|교원|인턴)용?"
    r"|국내|국외|해외|시행(?:령|규칙|세칙)"
    r"|(?:branch|plant|factory|campus|subsidiary|contractor|intern|executive|manager|student|volunteer)s?"
    r"|inc|ltd|llc|gmbh|hq|faculty|union|hourly|salaried|temporary|domestic|international|emea|apac|latam"
)
_FILING_WORD = re.compile(
    r"(?:공유|공용|공통|전사|사내|회사|폴더|드라이브|자료실?|문서함?|파일|규정집?|규칙|사규|내규|정책|지침|매뉴얼|모음|참고|기타"
    r"|게시판?|공지|사항|안내|배포|신입|사원|입사자?|직원|온보딩|교육|다운로드|업로드|임시|인트라넷|위키|승인|결재|완료|용|\d+"
    r"|share[ds]?|sharepoint|common|general|company|corporate|public|drive|folders?|doc(?:ument)?s?|files?|polic(?:y|ies)"
    r"|rules?|procedures?|handbooks?|manuals?|guides?|resources?|references?|library|misc|onboarding|training|hires?"
    r"|staff|employees?|intranet|wiki|portal|downloads?|uploads?|exports?|attachments?|te?mp|approved|published|official"
    r"|stuff|site|desktop|forms?|서식|각종|all|and|of|the|for)++"
)
_DEPARTMENT_WORD = re.compile(
    r"(?:인사|총무|재무|회계|경리|법무|노무|기획|경영|지원|관리|감사|영업|구매|전산|복지|복리후생"
    r"|팀|부서?|실|과|본부)++"
    r"|hr|human|people|finance|accounting|payroll|legal|compliance|admin(?:istration)?|op(?:eration)?s|it|sales"
    r"|marketing|engineering|benefits|team|department"
)
# Locale data has countries and the cities that name time zones, but not these.
_EXTRA_PLACE_NAMES = """
    부산 대구 인천 광주 대전 울산 세종 경기 강원 충북 충남 전북 전남 경북 경남 제주 수원 성남 판교 용인 화성 평택
    안산 이천 파주 청주 천안 아산 전주 군산 여수 광양 포항 구미 창원 김해 거제 원주 춘천 한국
    busan daegu incheon gwangju daejeon ulsan sejong jeju korea us usa uk eu uae england scotland wales ontario quebec
    alabama alaska arizona arkansas california colorado connecticut delaware florida hawaii idaho illinois indiana iowa
    kansas kentucky louisiana maine maryland massachusetts michigan minnesota mississippi missouri montana nebraska
    nevada hampshire carolina dakota ohio oklahoma oregon pennsylvania tennessee texas utah vermont virginia washington
    wisconsin wyoming austin boston seattle sanfrancisco beijing delhi mumbai bangalore munich osaka
"""


def is_scope_word(word: str) -> bool:
    """Whether the lower-case `word` names a place, or a kind of site or staff."""
    return bool(_SCOPE_WORD.fullmatch(word)) or word in _load_place_names()


def is_filing_word(word: str) -> bool:
    return bool(_FILING_WORD.fullmatch(word))


def is_department_word(word: str) -> bool:
    """A department may be a rule's scope, but more often it only keeps the file."""
    return bool(
        _DEPARTMENT_WORD.fullmatch(word) or _DEPARTMENT_WORD.fullmatch(re.sub("규정집?|자료|문서|공유", "", word))
    )


def find_place_names(text: str) -> set[str]:
    """Find capitalised names of up to MAX_PLACE_NAME_WORDS words, and Korean ones with or without a suffix."""
    words = [word.casefold() if not word[0].islower() else "-" for word in re.findall(r"\w+", text)]
    candidates = {
        "".join(words[start : start + length])
        for start in range(len(words))
        for length in range(1, MAX_PLACE_NAME_WORDS + 1)
    }
    candidates.update(word[:end] for word in words if not word.isascii() for end in range(2, len(word)))
    return candidates & _load_place_names()


@cache
def _load_place_names() -> frozenset[str]:
    from babel import Locale  # locale data is slow to load, and most corpora never need it

    names = _EXTRA_PLACE_NAMES.split()
    korean, english = Locale("ko"), Locale("en")
    names += [*korean.territories.values(), *english.territories.values()]
    for zone_id, zone in korean.time_zones.items():
        names += [zone_id.rpartition("/")[2], zone.get("city", "")]
    return frozenset(filter(None, (re.sub(r"[\W_]", "", name).casefold() for name in names)))
