"""How many changed figures the verifier catches under a judge that approves everything.

    python benchmarks/figures.py [ENTRIES.jsonl DIRECTORY]

Entries are bank rows, or rows with `answer`, `document` and `quote`. By default it uses the example.
"""

import json
import re
import sys
from pathlib import Path

from citewell.readers.documents import parse_document
from citewell.text.normalization import extract_alphanumerics
from citewell.verification.verdict import Claim, compute_verdict, split_cited_sentences

EXAMPLES = Path(__file__).parents[1] / "examples"
UNIT_GROUPS = [("일", "개월", "년", "시간"), ("day", "week", "month", "hour", "year"), ("만원", "억원"), ("%", "원")]
NUMBER_WORDS = ("two", "three", "four", "six", "seven", "nine", "eleven")


def is_accepted(answer, source):
    sentences = split_cited_sentences(answer, [source])
    approval = {"claim": "", "span": source, "is_condition": False, "verdict": "supported"}
    return compute_verdict(
        sentences, [Claim(sentence=index + 1, **approval) for index in range(len(sentences))], 0.85
    ).passed


def generate_mutations(answer, source):
    """A plain text search, not the parser under test, decides that the source lacks a replacement."""
    normalized_source = source.replace(",", "").lower()
    for match in re.finditer(r"(?<![제\d,.])\d+(?:[,.]\d+)*", answer):
        value = float(match[0].replace(",", ""))
        for replacement in {f"{number:.10g}" for number in (value + 1, value + 7, value * 2, value * 10)}:
            if not re.search(rf"(?<![\d.]){re.escape(replacement)}(?!\d)", normalized_source):
                yield answer[: match.start()] + replacement + answer[match.end() :]
    for units in UNIT_GROUPS:
        for match in re.finditer(rf"(\d+)[ -]?({'|'.join(units)})", answer):
            for replacement in units:
                if (
                    not re.search(rf"(?<!\d){match[1]}[ -]?{replacement}", normalized_source)
                    and replacement != match[2]
                ):
                    yield answer[: match.start(2)] + replacement + answer[match.end(2) :]
    for match in re.finditer(rf"\b(?:{'|'.join(NUMBER_WORDS)})\b", answer):
        for replacement in ("thirteen", "seventy"):
            if replacement not in normalized_source:
                yield answer[: match.start()] + replacement + answer[match.end() :]


def read_source_text(row, directory):
    source = row.get("sources", [row])[0]
    sections = parse_document(source["document"], (directory / source["document"]).read_bytes()).sections
    quote = extract_alphanumerics(source["quote"])
    return next(
        f"{section.title}\n{section.text}" for section in sections if quote in extract_alphanumerics(section.text)
    )


def main():
    entries_file, directory = map(Path, sys.argv[1:] or (EXAMPLES / "bank.jsonl", EXAMPLES / "handbook"))
    acceptances, detections = [], []
    for row in map(json.loads, entries_file.read_text("utf-8").splitlines()):
        source_text = read_source_text(row, directory)
        acceptances.append(is_accepted(row["answer"], source_text))
        for mutation in generate_mutations(row["answer"], source_text):
            detections.append(not is_accepted(mutation, source_text))
            if not detections[-1]:
                print(f"missed: {mutation}")
    print(
        f"{sum(detections)} of {len(detections)} mutations caught; "
        f"{sum(acceptances)} of {len(acceptances)} untouched answers pass"
    )
    sys.exit(0 if sum(detections) >= 0.99 * len(detections) and sum(acceptances) >= 0.95 * len(acceptances) else 1)


if __name__ == "__main__":
    main()
