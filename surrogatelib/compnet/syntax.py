"""C text, as tree-sitter parses it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import tree_sitter_c
from tree_sitter import Language, Node, Parser

MOST_ARGUMENTS = 9
REALS = ("float", "double")
WHOLE = re.compile(r"\b(u?int\w*|long(?! double)|short|(un)?signed|size_t|char)\b")
_LIBM = """acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp2
    expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp lgamma llrint llround log
    log10 log1p log2 logb lrint lround modf nan nearbyint nextafter pow remainder rint round scalbn
    sin sinh sqrt tan tanh tgamma trunc"""
LIBM = {name + suffix: name for name in _LIBM.split() for suffix in ("", "f", "l")}
_TOKEN = re.compile(r"\.?\d(?:[eEpP][-+]|[\w.])*|\w+|[-+*/<>=!&|]=|&&|\|\||\+\+|--|<<|>>|->|\S")


@dataclass(frozen=True)
class Function:
    """A function of `arity` real numbers. Its `text` ends with it, after anything that it uses.

    `origin` is the file that it was mined from, or the template that it was generated from.
    """

    name: str
    text: str
    arity: int
    origin: str = ""


@dataclass(frozen=True)
class Signature:
    """A function's name, its result's type and its arguments' types by name.

    A type ends in `*` if it is a pointer or an array.
    """

    name: str
    returns: str
    arguments: dict[str, str]


@cache
def _language() -> Language:
    return Language(tree_sitter_c.language())


def parse(text: str) -> Node:
    """The syntax tree. What is not C becomes an error node, and the rest is still parsed."""
    return Parser(_language()).parse(text.encode(errors="replace")).root_node


def tokens(text: str) -> list[str]:
    """The names, numbers and operators of text that has no comments."""
    return _TOKEN.findall(text)


def text_of(node: Node | None) -> str:
    """The source of a node."""
    return node.text.decode(errors="replace") if node and node.text else ""


def field(node: Node, name: str) -> Node:
    """A part of a node. Raises `LookupError` if a syntax error has left it out."""
    if (part := node.child_by_field_name(name)) is None:
        raise LookupError(name)
    return part


def descendants(node: Node) -> Iterator[Node]:
    """The node and all the named ones below it, in the order of the text."""
    waiting = [node]
    while waiting:
        yield (each := waiting.pop())
        waiting += reversed(each.named_children)


def top_level(root: Node) -> Iterator[Node]:
    """A file's definitions and declarations, including those next to a syntax error."""
    for node in root.named_children:
        if node.type in ("ERROR", "linkage_specification", "declaration_list"):
            yield from top_level(node)
        else:
            yield node


def declared(declarator: Node | None) -> tuple[str, list[Node]]:
    """The name in a declarator, and the declarators around that, from the outside in."""
    around = []
    while declarator and declarator.type.endswith("declarator"):
        around.append(declarator)
        inner = declarator.child_by_field_name("declarator")
        declarator = inner or next(iter(declarator.named_children), None)
    is_name = declarator and declarator.type in ("identifier", "type_identifier", "primitive_type")
    return text_of(declarator) if is_name else "", around


def type_of(declaration: Node, around: list[Node]) -> str:
    """The type of one thing that is declared, without its qualifiers."""
    pointer = any("pointer" in each.type or "array" in each.type for each in around)
    return " ".join(text_of(declaration.child_by_field_name("type")).split()) + "*" * pointer


def signature(definition: Node) -> Signature | None:
    """The signature of a function's definition; None for any other node."""
    name, around = declared(definition.child_by_field_name("declarator"))
    calls = [each for each in around if each.type == "function_declarator"]
    if definition.type != "function_definition" or not name or not calls:
        return None
    arguments = {}
    for each in field(calls[-1], "parameters").named_children:
        argument, wrappers = declared(each.child_by_field_name("declarator"))
        if text_of(each) != "void" and each.type != "comment":
            arguments[argument or text_of(each)] = type_of(each, wrappers)
    return Signature(name, type_of(definition, around), arguments)


def number(literal: str) -> tuple[float, bool]:
    """A literal's value, and whether it is an integer. Raises `ValueError` if it is no number."""
    word = literal.lower().replace("'", "")
    if re.fullmatch(r"[-+]?(0x[\da-f]+|0b[01]+|\d+)[ul]*", word):
        digits = word.rstrip("ul")
        return float(int(digits, 8 if re.fullmatch(r"[-+]?0\d+", digits) else 0)), True
    word = word.rstrip("fl")
    return float.fromhex(word) if "x" in word else float(word), False
