"""Reads PPTX, with a provision for each slide title."""

from citewell.core.messages import Message
from citewell.readers.blocks import Block, Content, Heading, Page, Paragraph
from citewell.readers.grid import extract_lines
from citewell.readers.office.drawing import iter_visible_shapes, read_shape
from citewell.readers.office.package import RELATIONSHIPS_NS, Element, OfficePackage, find_child, get_local_name
from citewell.readers.office.prose import is_heading_like, is_title_candidate, reject_image_only

_TITLE_PLACEHOLDERS = ("title", "ctrTitle")
_COVER_PLACEHOLDERS = ("ctrTitle", "subTitle")
_HEADER_FOOTER_PLACEHOLDERS = ("dt", "ftr", "hdr", "sldNum")


def read_slides(data: bytes) -> Content:
    package = OfficePackage(data)
    slide_parts = package.read_relationships(package.get_main_part_name(), "slide")
    blocks: list[Block] = []
    image_only_slides: list[int] = []
    title = previous_heading = ""
    for slide_number, slide_id in enumerate(
        find_child(package.parse_part(package.get_main_part_name()), "sldIdLst"), 1
    ):
        part_name = slide_parts[slide_id.get(RELATIONSHIPS_NS + "id", "")]
        slide = package.parse_part(part_name)
        if slide.get("show") in ("0", "false"):
            continue
        shapes = _get_content_shapes(slide)
        heading, body = _split_heading({shape: read_shape(package, part_name, shape) for shape in shapes})
        if not (heading or body) and any(get_local_name(shape) == "pic" for shape in shapes):
            image_only_slides.append(slide_number)
        has_cover_placeholder = any(_get_placeholder_type(shape) in _COVER_PLACEHOLDERS for shape in shapes)
        is_cover = not blocks and (not body or has_cover_placeholder)
        if is_cover and is_title_candidate(heading):
            title = heading
        blocks.append(Page(number=slide_number))
        if heading and heading != previous_heading:  # A repeated or missing title continues the provision.
            blocks.append(Heading(level=1 if is_cover else 2, text=heading))
            previous_heading = heading
        blocks += body
    reject_image_only(blocks, has_images=bool(image_only_slides))
    return Content(blocks=blocks, title=title, unread=_describe_image_only_slides(image_only_slides))


def _describe_image_only_slides(slide_numbers: list[int]) -> Message | None:
    if not slide_numbers:
        return None
    slides = ", ".join(map(str, slide_numbers))
    return Message("slides with pictures but no text were not read ({slides}); type their text in", slides=slides)


def _get_content_shapes(slide: Element) -> list[Element]:
    shapes = iter_visible_shapes(find_child(slide, "cSld", "spTree"))
    return [shape for shape in shapes if _get_placeholder_type(shape) not in _HEADER_FOOTER_PLACEHOLDERS]


def _split_heading(blocks_by_shape: dict[Element, list[Block]]) -> tuple[str, list[Block]]:
    """Return a slide's title, or "" if it has none, and its remaining blocks."""
    text_shapes = {shape: blocks for shape, blocks in blocks_by_shape.items() if blocks}
    title_shape = _find_title_shape(text_shapes)
    heading = "" if title_shape is None else " ".join(extract_lines(text_shapes.pop(title_shape)))
    return heading, [block for blocks in text_shapes.values() for block in blocks]


def _find_title_shape(text_shapes: dict[Element, list[Block]]) -> Element | None:
    """Many slides have no title placeholder, so fall back to the topmost shape if it resembles a heading."""
    for shape in text_shapes:
        if _get_placeholder_type(shape) in _TITLE_PLACEHOLDERS:
            return shape
    if text_shapes:
        top_shape = min(text_shapes, key=_get_vertical_offset)
        match text_shapes[top_shape]:
            case [Paragraph(lines=lines)] if is_heading_like(" ".join(lines)):
                return top_shape
    return None


def _get_placeholder_type(shape: Element) -> str:
    return find_child(shape, "nvSpPr", "nvPr", "ph").get("type", "")


def _get_vertical_offset(shape: Element) -> float:
    return float(find_child(shape, "spPr", "xfrm", "off").get("y", "inf"))
