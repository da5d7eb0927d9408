"""Reads DOCX (WordprocessingML), with styles and numbering resolved and every tracked change accepted."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from citewell.core.messages import Message
from citewell.readers.blocks import Block, Content
from citewell.readers.grid import Cell, convert_table
from citewell.readers.office.counter import BULLET, ListCounter, NumberingLevel
from citewell.readers.office.drawing import read_diagram
from citewell.readers.office.package import (
    EMPTY_ELEMENT,
    Element,
    OfficePackage,
    find_child,
    get_first_child,
    get_local_name,
    has_child,
    is_attribute_true,
)
from citewell.readers.office.prose import (
    Run,
    RunProperties,
    build_note,
    build_paragraph,
    infer_structure,
    reject_image_only,
)

type _Properties = dict[str, str]  # The w:val of each child of a pPr, rPr or similar element, by local name.

_WORD_NS = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_VALUE_ATTRIBUTE = _WORD_NS + "val"
_DELETION_TAGS = ("del", "moveFrom")
_SPECIAL_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTE_TYPES_BY_REFERENCE = {"footnoteReference": "footnote", "endnoteReference": "endnote"}
_EQUATION_DELIMITERS = {"num": ("(", ")/"), "den": ("(", ")"), "sup": ("^", ""), "d": ("(", ")")}
_TOC_STYLE_NAME = re.compile(r"toc ?(?:\d|heading)")
_BODY_TEXT_OUTLINE_LEVEL = 9

# Keys that `_StyleSheet` adds to a style's properties.
_STYLE_NAME_KEY = "name"
_NUMBERED_STYLE_KEY = "numberedStyle"  # The id of the style that supplied numId.


def read_word(data: bytes) -> Content:
    package = OfficePackage(data)
    body = find_child(package.parse_part(package.get_main_part_name()), "body")
    blocks = _DocumentReader(package).read_blocks(body)
    reject_image_only(blocks, has_images=bool(package.read_relationships(package.get_main_part_name(), "image")))
    unread = None
    if body.find(f".//{_WORD_NS}altChunk") is not None:
        unread = Message("a file embedded in it was not read; open it in Word and save it again")
    return infer_structure(blocks, unread=unread)


class _DocumentReader:
    """Converts body content to blocks. It must visit paragraphs in document order, because it advances numbering."""

    def __init__(self, package: OfficePackage) -> None:
        self._package = package
        self._main_part = package.get_main_part_name()
        self._styles = _StyleSheet(package.parse_related_part(self._main_part, "styles"))
        self._numbering = _Numbering(package.parse_related_part(self._main_part, "numbering"), self._styles)
        self._notes = {
            (note_type, note.get(_WORD_NS + "id")): note
            for note_type in _NOTE_TYPES_BY_REFERENCE.values()
            for note in package.parse_related_part(self._main_part, f"{note_type}s")
        }

    def read_blocks(self, parent: Element) -> list[Block]:
        blocks: list[Block] = []
        runs: list[Run] = []
        anchored_objects: list[Element] = []
        for element, next_element in pairwise([*_iter_visible(parent, "p", "tbl"), EMPTY_ELEMENT]):
            if element.tag == _WORD_NS + "tbl":
                blocks += convert_table(self._read_cells(element))
                continue
            direct_properties = _parse_properties(find_child(element, "pPr"))
            mark_properties = _parse_properties(find_child(element, "pPr", "rPr"))
            style = self._styles.resolve_style(direct_properties.get("pStyle", self._styles.default_paragraph_style_id))
            for item in self._iter_paragraph_content(element, self._styles.default_run_properties | style):
                if isinstance(item, Run):
                    runs.append(item)
                else:
                    anchored_objects.append(item)
            if _is_any_enabled(mark_properties, *_DELETION_TAGS) and next_element.tag == _WORD_NS + "p":
                continue  # Deleting the paragraph mark merges this paragraph into the next.
            is_hidden = not runs and _is_any_enabled(style | mark_properties, "vanish", *_DELETION_TAGS)
            if not (is_hidden or _TOC_STYLE_NAME.fullmatch(style[_STYLE_NAME_KEY])):
                blocks += self._build_paragraph(style | direct_properties, runs)
            for anchored_object in anchored_objects:
                blocks += self._read_object(anchored_object)
            runs, anchored_objects = [], []
        return blocks

    def _build_paragraph(self, properties: _Properties, runs: list[Run]) -> list[Block]:
        depth = int(properties.get("outlineLvl", _BODY_TEXT_OUTLINE_LEVEL))
        return build_paragraph(
            runs,
            label=self._numbering.generate_label(properties),
            outline_level=depth + 1 if depth < _BODY_TEXT_OUTLINE_LEVEL else None,
            is_centered=properties.get("jc") == "center",
            has_title_style=properties[_STYLE_NAME_KEY] == "title",
        )

    def _iter_paragraph_content(self, paragraph: Element, inherited_properties: _Properties) -> Iterator[Run | Element]:
        """Yield the visible runs, and the text boxes, diagrams and note references that they anchor."""
        for run in _iter_visible(paragraph, "r", "oMath"):
            if get_local_name(run) == "oMath":
                yield Run(text=_linearize_equation(run), properties=RunProperties())
                continue
            direct_properties = _parse_properties(find_child(run, "rPr"))
            style = self._styles.resolve_style(direct_properties.get("rStyle", ""))
            properties = inherited_properties | style | direct_properties
            if _is_any_enabled(properties, "vanish", "strike", "dstrike"):
                continue
            run_properties = RunProperties(
                font_size=float(properties.get("sz", "20").removesuffix("pt")),
                is_bold=_is_any_enabled(properties, "b"),
                is_superscript=properties.get("vertAlign") == "superscript",
            )
            for element in _iter_visible(
                run, "t", "txbxContent", "relIds", *_SPECIAL_CHARACTERS, *_NOTE_TYPES_BY_REFERENCE
            ):
                tag = get_local_name(element)
                if tag == "t":
                    yield Run(text=(element.text or "").replace("\n", " "), properties=run_properties)
                elif tag in _SPECIAL_CHARACTERS:
                    yield Run(text=_SPECIAL_CHARACTERS[tag], properties=run_properties)
                else:
                    yield element

    def _read_object(self, element: Element) -> list[Block]:
        tag = get_local_name(element)
        if tag in _NOTE_TYPES_BY_REFERENCE:
            # A note is removed when it is read, so that one that references itself cannot recurse.
            note = self._notes.pop((_NOTE_TYPES_BY_REFERENCE[tag], element.get(_WORD_NS + "id")), EMPTY_ELEMENT)
            return build_note(self.read_blocks(note))
        if tag == "relIds":
            return read_diagram(self._package, self._main_part, element)
        return self.read_blocks(element)

    def _read_cells(self, table: Element) -> list[Cell]:
        cells: list[Cell] = []
        last_cell_by_column: dict[int, Cell] = {}
        rows = (row for row in _iter_visible(table, "tr") if not has_child(row, "trPr", "del"))
        for row_index, row in enumerate(rows):
            column_index = int(find_child(row, "trPr", "gridBefore").get(_VALUE_ATTRIBUTE, 0))
            for element in _iter_visible(row, "tc"):
                properties = _parse_properties(find_child(element, "tcPr"))
                width = int(properties.get("gridSpan", 1))
                if properties.get("vMerge", "restart") != "restart" and column_index in last_cell_by_column:
                    merged_cell = last_cell_by_column[column_index]
                    merged_cell.height = row_index - merged_cell.row + 1
                elif properties.get("hMerge", "restart") != "restart" and cells:
                    cells[-1].width += width
                elif "cellDel" not in properties:
                    cells.append(
                        Cell(row=row_index, column=column_index, blocks=self.read_blocks(element), width=width)
                    )
                    last_cell_by_column[column_index] = cells[-1]
                column_index += width
        return cells


class _StyleSheet:
    """The styles part."""

    def __init__(self, root: Element) -> None:
        self._styles = {style.get(_WORD_NS + "styleId", ""): style for style in root.iterchildren(_WORD_NS + "style")}
        self._resolved_styles: dict[str, _Properties] = {}
        default_style_ids = (
            style_id
            for style_id, style in self._styles.items()
            if is_attribute_true(style, _WORD_NS + "default") and style.get(_WORD_NS + "type") == "paragraph"
        )
        self.default_paragraph_style_id = next(default_style_ids, "")
        self.default_run_properties = _parse_properties(find_child(root, "docDefaults", "rPrDefault", "rPr"))

    def resolve_style(self, style_id: str) -> _Properties:
        """Return the style's paragraph and run properties, including those inherited through basedOn."""
        if style_id not in self._resolved_styles:
            self._resolved_styles[style_id] = {}  # Terminates a basedOn cycle.
            style = self._styles.get(style_id, EMPTY_ELEMENT)
            properties = _parse_properties(find_child(style, "pPr")) | _parse_properties(find_child(style, "rPr"))
            # Built-in styles have English names in every locale, unlike their ids.
            name = properties[_STYLE_NAME_KEY] = find_child(style, "name").get(_VALUE_ATTRIBUTE, style_id).lower()
            if name[:-1].strip() == "heading" and name[-1].isdecimal():
                properties.setdefault("outlineLvl", str(int(name[-1]) - 1))
            if "numId" in properties:
                properties[_NUMBERED_STYLE_KEY] = style_id
            base_style_id = find_child(style, "basedOn").get(_VALUE_ATTRIBUTE, "")
            self._resolved_styles[style_id] = self.resolve_style(base_style_id) | properties
        return self._resolved_styles[style_id]


class _Numbering:
    """The numbering part, and the current number of each list."""

    def __init__(self, root: Element, styles: _StyleSheet) -> None:
        self._styles = styles
        self._counter = ListCounter()
        self._abstract_elements = {
            element.get(_WORD_NS + "abstractNumId"): element for element in root.iterchildren(_WORD_NS + "abstractNum")
        }
        self._instance_elements = {
            element.get(_WORD_NS + "numId"): element for element in root.iterchildren(_WORD_NS + "num")
        }
        self._instances: dict[str, _NumberingInstance] = {}

    def generate_label(self, properties: _Properties) -> str:
        """Advance the list of the paragraph with these `properties`, and return its label, or "" if it has none."""
        instance_id = properties.get("numId", "0")
        if instance_id not in self._instance_elements:
            return ""
        if instance_id not in self._instances:
            abstract_element = self._resolve_abstract_element(instance_id)
            self._instances[instance_id] = _NumberingInstance(abstract_element, self._instance_elements[instance_id])
        instance = self._instances[instance_id]
        style_depth = instance.depths_by_style_id.get(properties.get(_NUMBERED_STYLE_KEY, ""), 0)
        depth = int(properties.get("ilvl", style_depth))
        if depth in instance.pending_start_overrides:
            self._counter.restart_level(instance.abstract_id, depth, instance.pending_start_overrides.pop(depth))
        return self._counter.generate_label(instance.abstract_id, instance.levels, depth)

    def _resolve_abstract_element(self, instance_id: str) -> Element:
        """Follow numStyleLink, by which an abstract numbering delegates to that of a numbering style."""
        element = self._get_abstract_element(instance_id)
        if style_id := find_child(element, "numStyleLink").get(_VALUE_ATTRIBUTE):
            return self._get_abstract_element(self._styles.resolve_style(style_id).get("numId"))
        return element

    def _get_abstract_element(self, instance_id: str | None) -> Element:
        instance_element = self._instance_elements.get(instance_id, EMPTY_ELEMENT)
        abstract_id = find_child(instance_element, "abstractNumId").get(_VALUE_ATTRIBUTE)
        return self._abstract_elements.get(abstract_id, EMPTY_ELEMENT)


class _NumberingInstance:
    """A w:num. Instances of one abstract numbering share a counter, which a startOverride restarts once."""

    def __init__(self, abstract_element: Element, instance_element: Element) -> None:
        self.abstract_id = abstract_element.get(_WORD_NS + "abstractNumId", "")
        self.levels: dict[int, NumberingLevel] = {}
        self.depths_by_style_id: dict[str, int] = {}
        self.pending_start_overrides: dict[int, int] = {}
        for element in (*abstract_element.iter(_WORD_NS + "lvl"), *instance_element.iter(_WORD_NS + "lvl")):
            self._add_level(element)
        for override in instance_element.iterchildren(_WORD_NS + "lvlOverride"):
            depth = int(override.get(_WORD_NS + "ilvl", 0))
            if (start := find_child(override, "startOverride").get(_VALUE_ATTRIBUTE)) and depth in self.levels:
                self.pending_start_overrides[depth] = int(start)
                self.levels[depth] = replace(self.levels[depth], start=int(start))

    def _add_level(self, element: Element) -> None:
        depth, properties = int(element.get(_WORD_NS + "ilvl", 0)), _parse_properties(element)
        # numFmt may be nested in an AlternateContent element.
        number_format = next(element.iter(_WORD_NS + "numFmt"), EMPTY_ELEMENT).get(_VALUE_ATTRIBUTE, "")
        self.levels[depth] = NumberingLevel(
            template=BULLET if number_format == "bullet" else find_child(element, "lvlText").get(_VALUE_ATTRIBUTE, ""),
            number_format=number_format,
            start=int(properties.get("start", 0)),
            restart_depth=int(properties.get("lvlRestart", depth)),
            is_legal=_is_any_enabled(properties, "isLgl"),
        )
        if "pStyle" in properties:
            self.depths_by_style_id[properties["pStyle"]] = depth


def _iter_visible(parent: Element, *local_names: str) -> Iterator[Element]:
    """Yield the nearest descendants with one of `local_names`, through content controls, insertions and hyperlinks.

    Deletions, placeholder text, property elements and ruby text are skipped.
    """
    for element in parent:
        tag = get_local_name(element)
        if tag in local_names:
            yield element
        elif tag == "AlternateContent":  # Choice and Fallback encode the same content.
            yield from _iter_visible(get_first_child(element), *local_names)
        elif tag == "sdt":
            if not has_child(element, "sdtPr", "showingPlcHdr"):
                yield from _iter_visible(find_child(element, "sdtContent"), *local_names)
        elif tag not in _DELETION_TAGS and not tag.endswith("Pr") and tag != "rt":
            yield from _iter_visible(element, *local_names)


def _parse_properties(element: Element) -> _Properties:
    """A child without w:val is an enabled toggle. The children of numPr are flattened into the result."""
    properties = {get_local_name(child): child.get(_VALUE_ATTRIBUTE, "1") for child in element}
    return properties | _parse_properties(find_child(element, "numPr")) if "numPr" in properties else properties


def _is_any_enabled(properties: _Properties, *names: str) -> bool:
    return any(properties.get(name, "0") not in ("0", "false", "off") for name in names)


def _linearize_equation(element: Element) -> str:
    """Add delimiters that keep adjacent numbers apart: a half is "(1)/(2)", not "12"."""
    tag = get_local_name(element)
    if tag in _DELETION_TAGS:
        return ""
    text = element.text if tag == "t" else "".join(map(_linearize_equation, element))
    prefix, suffix = _EQUATION_DELIMITERS.get(tag, ("", ""))
    return prefix + text + suffix if text else ""
