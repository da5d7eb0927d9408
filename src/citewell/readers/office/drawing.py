"""Reads DrawingML shapes, tables and diagrams, which occur in slides, worksheets and Word documents."""

import re
from collections.abc import Iterator

from citewell.readers.blocks import Block, Paragraph
from citewell.readers.grid import Cell, convert_table
from citewell.readers.office.counter import BULLET, ListCounter, NumberingLevel
from citewell.readers.office.package import (
    EMPTY_ELEMENT,
    RELATIONSHIPS_NS,
    Element,
    OfficePackage,
    find_child,
    get_first_child,
    get_local_name,
    has_child,
    is_attribute_true,
)
from citewell.readers.office.prose import prepend_label

# An autonumber scheme, such as "romanLcParenBoth", names a number format and its punctuation.
_AUTONUMBER_SCHEME = re.compile(r"(arabic|alpha[LU]c|roman[LU]c|circleNum|).*?(ParenBoth|ParenR|Period|)")
_TEMPLATES_BY_PUNCTUATION = {"ParenBoth": "(%1)", "ParenR": "%1)", "Period": "%1.", "": "%1"}


def iter_visible_shapes(parent: Element) -> Iterator[Element]:
    """Yield the shapes, graphic frames and pictures that are not hidden, with groups flattened."""
    for element in parent:
        if is_attribute_true(find_child(get_first_child(element), "cNvPr"), "hidden"):
            continue
        match get_local_name(element):
            case "sp" | "graphicFrame" | "pic":
                yield element
            case "AlternateContent":
                yield from iter_visible_shapes(get_first_child(element))
            case _:
                yield from iter_visible_shapes(element)


def read_shape(package: OfficePackage, part_name: str, shape: Element) -> list[Block]:
    graphic_data = find_child(shape, "graphic", "graphicData")
    if (table := find_child(graphic_data, "tbl")) is not EMPTY_ELEMENT:
        return convert_table(_read_cells(table))
    if (relationship_ids := find_child(graphic_data, "relIds")) is not EMPTY_ELEMENT:
        return read_diagram(package, part_name, relationship_ids)
    return _read_text_body(find_child(shape, "txBody"))


def read_diagram(package: OfficePackage, part_name: str, relationship_ids: Element) -> list[Block]:
    """Read the text of the SmartArt diagram that a `relIds` element of `part_name` references."""
    data_parts = package.read_relationships(part_name, "diagramData")
    data_part = data_parts.get(relationship_ids.get(RELATIONSHIPS_NS + "dm", ""))
    if not data_part:
        return []
    points = find_child(package.parse_part(data_part), "ptLst")
    return [block for point in points for block in _read_text_body(find_child(point, "t"))]


def _read_cells(table: Element) -> Iterator[Cell]:
    for row_index, row in enumerate(table.iterchildren("{*}tr")):
        for column_index, cell in enumerate(row.iterchildren("{*}tc")):
            if not (is_attribute_true(cell, "hMerge") or is_attribute_true(cell, "vMerge")):
                yield Cell(
                    row=row_index,
                    column=column_index,
                    blocks=_read_text_body(find_child(cell, "txBody")),
                    height=int(cell.get("rowSpan", 1)),
                    width=int(cell.get("gridSpan", 1)),
                )


def _read_text_body(text_body: Element) -> list[Block]:
    blocks: list[Block] = []
    counter = ListCounter()
    open_levels: dict[int, NumberingLevel | None] = {}
    for paragraph in text_body.iterchildren("{*}p"):
        if not (text := "".join(map(_read_run_text, paragraph))).strip():
            continue
        properties = find_child(paragraph, "pPr")
        depth, level = int(properties.get("lvl", 0)), _parse_autonumber(find_child(properties, "buAutoNum"))
        label = BULLET if has_child(properties, "buChar") else ""
        if level:
            # DrawingML has no list ids: a different paragraph at the same or a lesser depth ends a list.
            if open_levels.get(depth) != level:
                counter.restart_level(str(depth), depth=0, start=level.start)
            label = counter.generate_label(str(depth), {0: level}, depth=0)
        open_levels = {open_depth: open_levels[open_depth] for open_depth in open_levels if open_depth < depth}
        open_levels[depth] = level
        blocks.append(Paragraph(lines=prepend_label(label, text)))
    return blocks


def _parse_autonumber(autonumber: Element) -> NumberingLevel | None:
    match = _AUTONUMBER_SCHEME.fullmatch(autonumber.get("type", ""))
    if not (match and match[0]):
        return None
    return NumberingLevel(
        template=_TEMPLATES_BY_PUNCTUATION[match[2]], number_format=match[1], start=int(autonumber.get("startAt", 1))
    )


def _read_run_text(run: Element) -> str:
    if get_local_name(run) == "br":
        return "\n"
    has_strikethrough = find_child(run, "rPr").get("strike", "noStrike") != "noStrike"
    return "" if has_strikethrough else find_child(run, "t").text or ""
