"""Language models as the loop's scorer and reviser."""

import re
from contextlib import suppress
from dataclasses import dataclass

from citewell.llm.client import LanguageModelClient
from citewell.llm.model import BadReplyError
from citewell.refine.loop import Review, Round
from citewell.refine.scores import parse_review

MIN_LONG_DRAFT_CHARS = 400
MIN_LENGTH_RATIO = 0.25  # of a revision to the long draft that it replaces

DEFAULT_RUBRIC = "Judge whether it is correct, complete for its purpose, well ordered and clearly written."
SCORE_INSTRUCTIONS = """\
Score the draft from 0 to 100. {rubric}
Reply with only JSON: {{"findings": ["each thing to fix"], "score": the total}}"""
REVISE_INSTRUCTIONS = """\
Revise the draft to mend the findings, keeping its language, its format and all that is right in it. {rubric}
Reply with only the whole revised text: no remarks, and nothing left out as unchanged."""

_FENCED_BLOCK = re.compile(r"\s*(`{3,}|~{3,})[\w+-]*[ \t]*\n(.*)\n\1\s*", re.DOTALL)
_ELISION = re.compile(
    r"\b(?:rest|remainder|remaining \w+|everything else)\b[^.\n]{0,40}\b(?:unchanged|the same|as before|omitted)"
    r"|[\[(] ?(?:\.\.\.|…)? ?(?:unchanged|truncated|continued|no changes?)\b"
    r"|(?:나머지|이하|이후)[^.\n]{0,15}(?:동일|생략|그대로|같습니다|변경 ?없)"
    r"|\((?:중략|후략)\)|(?:以下|残り)[^。\n]{0,10}(?:略|同じ|変更なし|同様)",
    re.IGNORECASE,
)
_FINAL_PUNCTUATION = re.compile(r"[.!?。)\]}\"”`|*]\s*$")


@dataclass(frozen=True, kw_only=True)
class Roles:
    scorer: LanguageModelClient
    reviser: LanguageModelClient
    rubric: str = DEFAULT_RUBRIC
    sources: str = ""

    def score_draft(self, text: str) -> Review:
        instructions = SCORE_INSTRUCTIONS.format(rubric=self.rubric)
        try:
            return parse_review(self.scorer.generate_text(instructions, {"sources": self.sources, "draft": text}))
        except BadReplyError:
            return Review(None)

    def revise_draft(self, best: Round, last: Round | None) -> str:
        inputs = {
            "sources": self.sources,
            "draft": best.text,
            "findings": "\n".join(best.review.findings),
            "what the last attempt at revising it got wrong": "\n".join(last.review.findings) if last else "",
        }
        return generate_draft(self.reviser, REVISE_INSTRUCTIONS.format(rubric=self.rubric), inputs, best.text)


def generate_draft(model: LanguageModelClient, instructions: str, inputs: dict[str, str], previous_draft: str) -> str:
    """Retry once if the reply is not a complete draft."""
    with suppress(BadReplyError):
        return parse_draft(model.generate_text(instructions, inputs), previous_draft)
    return parse_draft(model.generate_text(instructions, inputs), previous_draft)


def parse_draft(reply: str, previous_draft: str) -> str:
    """Remove a wrapping code fence. Raise BadReplyError unless the rest can replace `previous_draft`."""
    if (block := _FENCED_BLOCK.fullmatch(reply)) and not previous_draft.lstrip().startswith(block[1]):
        reply = block[2]
    if defect := _find_defect(reply.strip(), previous_draft.strip()):
        raise BadReplyError(f"The reviser's reply {defect}")
    return reply.strip("\n").rstrip() + "\n"


def _find_defect(text: str, previous_text: str) -> str | None:
    if not text:
        return "is empty"
    if len(_ELISION.findall(text)) > len(_ELISION.findall(previous_text)):
        return "leaves part of the draft out"
    has_unclosed_fence = text.count("```") % 2 and not previous_text.count("```") % 2
    ends_mid_sentence = (
        len(text) < len(previous_text) and previous_text[-1] in ".!?。" and not _FINAL_PUNCTUATION.search(text)
    )
    if has_unclosed_fence or ends_mid_sentence:
        return "is cut off"
    if len(previous_text) > MIN_LONG_DRAFT_CHARS and len(text) < MIN_LENGTH_RATIO * len(previous_text):
        return "is a fraction of the draft"
    return None
