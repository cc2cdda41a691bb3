"""PASCAL VOC annotations."""

from lxml import etree

from tsrlab.data_modules.labels import checked_objects, refuse_rotated
from tsrlab.errors import InputError
from tsrlab.sample import Objects

_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_blank_text=True)
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_STATED_SIZE = [etree.XPath(f"number(size/{side})") for side in ("width", "height")]
_IS_ROTATED = etree.XPath(
    "boolean(object/attributes/attribute[name = 'rotation' and (value > 0 or value < 0)])"
)


def read_voc(content: bytes, origin: str, image_size: tuple[int, int]) -> Objects:
    try:
        root = etree.fromstring(content.lstrip(), _PARSER)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{origin}: not well-formed XML ({error.msg}). Export it again.") from error
    if _IS_ROTATED(root):
        raise refuse_rotated(origin)
    names, boxes = [], []
    for number, element in enumerate(root.iterchildren("object"), start=1):
        fields = {child.tag: child for child in element}  # children only: CVAT's attributes have names too
        try:
            names.append(fields["name"].text or "")
            sides = {side.tag: side.text for side in fields["bndbox"]}
            boxes.append([float(sides[side]) for side in _SIDES])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{origin}: object {number} lacks its <name> or a number in its <bndbox>. "
                "Give xmin, ymin, xmax and ymax."
            ) from error
    return checked_objects(names, boxes, [side(root) for side in _STATED_SIZE], image_size, origin)
