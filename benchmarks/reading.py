"""Reading speed against markitdown's, and how it grows with the number of pages.

    python benchmarks/reading.py DIRECTORY [--peer .venv-peers/bin/python]

Citewell's time covers starting its worker processes and splitting into provisions. markitdown's leaves out its start
and its guessing of the file type. Each system's fastest round counts.
"""

import argparse
import gc
import io
import json
import subprocess
import sys
import time
from pathlib import Path

import docx
import pptx
import pypdfium2
from hwpx import HwpxDocument
from timing import ROOT, ROUND_COUNT, measure_seconds
from xlsxwriter import Workbook

from citewell.core.errors import UnreadableError
from citewell.readers.documents import parse_document, parse_documents

MIN_SPEEDUP, MAX_GROWTH = 2, 12
SHARED_SUFFIXES = (".csv", ".docx", ".html", ".pdf", ".pptx", ".xlsx")
PAGE_COUNT, LINES_PER_PAGE = 30, 20

PEER_SCRIPT = """
import io, json, pathlib, sys, time
from markitdown import MarkItDown, StreamInfo

peer = MarkItDown()
for line in sys.stdin:
    path = pathlib.Path(json.loads(line))
    stream, guesses = io.BytesIO(path.read_bytes()), [StreamInfo(extension=path.suffix, charset="utf-8")]
    started = time.perf_counter()
    peer._convert(file_stream=stream, stream_info_guesses=guesses)
    print(time.perf_counter() - started, flush=True)
"""


def measure_best_seconds(function, *arguments):
    return min(measure_seconds(function, *arguments) for _ in range(ROUND_COUNT))


def measure_speedup(files, peer_interpreter):
    """Return the speed-up over all files. Print each format's speed-up, which excludes starting the workers."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([peer_interpreter, "-c", PEER_SCRIPT], text=True, **pipes) as peer:

        def time_peer(path):
            print(json.dumps(str(path)), file=peer.stdin, flush=True)
            return float(peer.stdout.readline())

        durations = {
            path: (
                measure_best_seconds(parse_document, path.name, data),
                min(time_peer(path) for _ in range(ROUND_COUNT)),
            )
            for path, data in files.items()
        }
    for suffix in sorted({path.suffix.lower() for path in files}):
        pairs = [pair for path, pair in durations.items() if path.suffix.lower() == suffix]
        own_ms, peer_ms = (1000 * sum(column) for column in zip(*pairs, strict=True))
        print(f"{suffix}: {own_ms:.0f} ms against {peer_ms:.0f} ms, {peer_ms / own_ms:.1f}x", flush=True)
    own_seconds = measure_best_seconds(lambda: list(parse_documents((path.name, data) for path, data in files.items())))
    return sum(peer_seconds for _, peer_seconds in durations.values()) / own_seconds


def generate_articles(page_count):
    numbers = range(1, page_count * LINES_PER_PAGE + 1)
    return [f"제{number}조(항목 {number}) 직원은 해마다 {number}일의 휴가를 쓸 수 있다." for number in numbers]


def generate_rows(page_count):
    return [
        ["등급", "지역", "한도"],
        *([f"{index}급", "해외", index * 1000] for index in range(page_count * LINES_PER_PAGE)),
    ]


def serialize_document(document):
    document.save(stream := io.BytesIO())
    return stream.getvalue()


def build_docx(page_count):
    document = docx.Document()
    for line in generate_articles(page_count):
        document.add_paragraph(line)
    return serialize_document(document)


def build_hangul_file(page_count, file_format):
    document = HwpxDocument.new()
    for line in generate_articles(page_count):
        document.add_paragraph(line, inherit_style=False)
    return document.to_bytes(format=file_format)


def build_pptx(page_count):
    presentation = pptx.Presentation()
    for index in range(page_count):
        slide = presentation.slides.add_slide(presentation.slide_layouts[1])
        slide.shapes.title.text = f"안내 {index}"
        slide.placeholders[1].text = "직원은 휴가를 쓸 수 있다.\n" * LINES_PER_PAGE
    return serialize_document(presentation)


def build_xlsx(page_count):
    with Workbook(stream := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet, number_format = workbook.add_worksheet(), workbook.add_format({"num_format": "#,##0"})
        for index, row in enumerate(generate_rows(page_count)):
            sheet.write_row(index, 0, row, number_format)
    return stream.getvalue()


def repeat_pdf(data, copy_count):
    document, original = pypdfium2.PdfDocument.new(), pypdfium2.PdfDocument(data)
    for _ in range(copy_count):
        document.import_pages(original)
    return serialize_document(document)


BUILDERS = {
    ".csv": lambda page_count: "\n".join(",".join(map(str, row)) for row in generate_rows(page_count)).encode(),
    ".docx": build_docx,
    ".html": lambda page_count: "".join(f"<p>{line}</p>" for line in generate_articles(page_count)).encode(),
    ".hwp": lambda page_count: build_hangul_file(page_count, "hwp"),
    ".hwpx": lambda page_count: build_hangul_file(page_count, "hwpx"),
    ".pptx": build_pptx,
    ".xlsx": build_xlsx,
}


def measure_growth(files):
    """Yield each format's ratio of CPU time at ten times the pages. The PDF is the longest one in `files`."""
    pairs = {suffix: (build(PAGE_COUNT), build(10 * PAGE_COUNT)) for suffix, build in BUILDERS.items()}
    if pdfs := [data for path, data in files.items() if path.suffix.lower() == ".pdf"]:
        longest_pdf = max(pdfs, key=lambda data: len(pypdfium2.PdfDocument(data)))
        pairs[".pdf"] = repeat_pdf(longest_pdf, 1), repeat_pdf(longest_pdf, 10)
    for suffix, (short_data, long_data) in pairs.items():
        name = f"a{suffix}"
        # The short file is parsed ten times, so that both timings are equally exposed to noise.
        rounds = [
            (measure_cpu_seconds(name, [short_data] * 10), measure_cpu_seconds(name, [long_data]))
            for _ in range(2 * ROUND_COUNT)
        ]
        ten_short_seconds, long_seconds = map(min, zip(*rounds, strict=True))
        yield suffix, 10 * long_seconds / ten_short_seconds


def measure_cpu_seconds(name, contents):
    gc.collect()
    gc.freeze()  # otherwise the collector would also traverse this script's objects
    start_time = time.process_time()
    for data in contents:
        parse_document(name, data)
    return time.process_time() - start_time


def read_parsable_files(directory):
    files = {path: path.read_bytes() for path in sorted(directory.rglob("*")) if path.suffix.lower() in SHARED_SUFFIXES}
    for name, result in list(parse_documents((str(path), data) for path, data in files.items())):
        if isinstance(result, UnreadableError):
            print(f"skipped {name}: {result}")
            del files[Path(name)]
    return files


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--peer", default=ROOT / ".venv-peers/bin/python", help="a Python that has markitdown")
    options = parser.parse_args()
    if not (files := read_parsable_files(options.directory)):
        parser.error(f"{options.directory} has no readable file that ends in {', '.join(SHARED_SUFFIXES)}")
    speedup = measure_speedup(files, options.peer)
    print(f"all {len(files)} files: {speedup:.1f}x as fast as markitdown (target: at least {MIN_SPEEDUP}x)", flush=True)
    outcomes = [speedup >= MIN_SPEEDUP]
    for suffix, growth in measure_growth(files):
        print(f"{suffix}, ten times the pages: {growth:.1f}x the time (target: at most {MAX_GROWTH}x)", flush=True)
        outcomes.append(growth <= MAX_GROWTH)
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
