"""Cut functions out of preprocessed files, each with the constants and helpers that it uses."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from tree_sitter import Node

from surrogatelib.compnet import syntax
from surrogatelib.compnet.corpus.directives import names_in
from surrogatelib.compnet.corpus.preprocessing import UNDECIDED, Preprocessed
from surrogatelib.compnet.syntax import REALS, WHOLE, Signature, text_of

_NOISE = re.compile(r"\b(static|extern|_*inline_*|register)\b\s*")
_MOST_DEFINITIONS = 40


@dataclass(frozen=True)
class Definition:
    """A function or a variable, and the names from outside that it `uses`.

    If a missing header could have changed it, it uses `UNDECIDED`, which nothing defines.
    """

    text: str
    uses: tuple[str, ...]


@dataclass
class Unit:
    """What one file holds.

    Fields:
        count: How many functions it defines.
        numeric: Those of them that take and return only real numbers.
        definitions: The pointer-free functions and the variables that it can see, by name.
        exported: The names of those that other files can call.
        missing: The headers that could not be found, where they might decide a conditional.
    """

    count: int = 0
    numeric: list[Signature] = field(default_factory=list)
    definitions: dict[str, Definition] = field(default_factory=dict)
    exported: list[str] = field(default_factory=list)
    missing: tuple[str, ...] = ()


def extract(source: Preprocessed) -> Unit:
    """Parse a file. What it includes is parsed only if it has a pointer-free function."""
    own = _top_level(source.own)
    found = [(node, each) for node in own if (each := syntax.signature(node))]
    plain = [(node, each) for node, each in found if _is_plain(each)]
    if not plain:
        return Unit(len(found))
    nodes = _top_level(source.included) | own
    aliases, undecided_types = _aliases(nodes), _undecided_types(nodes)
    makers = {name: node for node in nodes for name in _defined_by(node)}
    unit, waiting = Unit(len(found), missing=source.missing), [each.name for _, each in plain]
    while waiting:
        if (name := waiting.pop()) in makers and name not in unit.definitions:
            node = makers[name]
            definition = _definition(name, node, aliases)
            if nodes[node] or not undecided_types.isdisjoint(names_in(text_of(node))):
                definition = replace(definition, uses=(*definition.uses, UNDECIDED))
            unit.definitions[name] = definition
            waiting += definition.uses
    for node, each in plain:
        types = [aliases.get(kind, kind) for kind in (each.returns, *each.arguments.values())]
        if each.arguments and all(kind in REALS for kind in types):
            unit.numeric.append(each)
        if "static" not in text_of(node).partition("(")[0].split():
            unit.exported.append(each.name)
    return unit


def _top_level(text: str) -> dict[Node, bool]:
    """Each definition and declaration, and whether any of its lines is undecided."""
    marked = [line.endswith(UNDECIDED) for line in text.split("\n")]
    nodes = syntax.top_level(syntax.parse(text.replace(UNDECIDED, "")))
    return {node: any(marked[node.start_point[0] : node.end_point[0] + 1]) for node in nodes}


def _undecided_types(nodes: Mapping[Node, bool]) -> set[str]:
    """The names that an undecided `typedef` gives, at first or second hand."""
    names: set[str] = set()
    for node, undecided in nodes.items():
        if node.type != "type_definition":
            continue
        if undecided or not names.isdisjoint(names_in(text_of(node))):
            declarators = node.children_by_field_name("declarator")
            names.update(syntax.declared(each)[0] for each in declarators)
    return names


def _is_plain(signature: Signature) -> bool:
    types = [signature.returns, *signature.arguments.values()]
    return signature.returns != "void" and not any(kind.endswith("*") for kind in types)


def _aliases(nodes: Iterable[Node]) -> dict[str, str]:
    """What `typedef double real;` and the like have named."""
    aliases: dict[str, str] = {}
    for node in (node for node in nodes if node.type == "type_definition"):
        for declarator in node.children_by_field_name("declarator"):
            name, around = syntax.declared(declarator)
            kind = syntax.type_of(node, around)
            kind = aliases.get(kind, kind)
            is_number = kind in REALS or (WHOLE.match(kind) and not WHOLE.match(name))
            if is_number and not around and name and name not in REALS:
                aliases[name] = kind
    return aliases


def _initialised(node: Node) -> dict[str, Node]:
    declarators = node.children_by_field_name("declarator") if node.type == "declaration" else []
    return {syntax.declared(d)[0]: d for d in declarators if d.type == "init_declarator"}


def _defined_by(node: Node) -> Iterator[str]:
    if (signature := syntax.signature(node)) and _is_plain(signature):
        yield signature.name
    yield from _initialised(node)


def _definition(name: str, node: Node, aliases: Mapping[str, str]) -> Definition:
    kind = text_of(node.child_by_field_name("type"))
    if part := _initialised(node).get(name):
        constant = "const " * any(text_of(each) == "const" for each in node.children)
        text = f"static {constant}{kind} {text_of(part)};"
    else:
        part, head = node, _NOISE.sub("", text_of(node.child_by_field_name("declarator")))
        text = f"{kind} {' '.join(head.split())} {text_of(node.child_by_field_name('body'))}"
    names, local = [], {name}
    for each in syntax.descendants(part):
        if each.type == "identifier":
            names.append(text_of(each))
        elif each.type in ("declaration", "parameter_declaration"):
            for inner, around in map(syntax.declared, each.children_by_field_name("declarator")):
                if not any(wrapper.type == "function_declarator" for wrapper in around):
                    local.add(inner)
    text = re.sub(r"\b[A-Za-z_]\w*", lambda word: aliases.get(word[0], word[0]), text)
    lines = filter(None, map(str.rstrip, text.splitlines()))
    return Definition("\n".join(lines), tuple(dict.fromkeys(n for n in names if n not in local)))


def whole_text(name: str, unit: Unit, exporters: Mapping[str, Unit]) -> tuple[str, set[str]]:
    """A function after all that it uses, and the names that have no one definition.

    A name that its file lacks is looked up in the file that exports it.
    """
    texts, seen, missing = [], dict[str, Definition | None](), set[str]()

    def visit(name: str, unit: Unit) -> None:
        if name not in unit.definitions and name not in syntax.LIBM:
            unit = exporters.get(name, unit)
        if name in seen:
            if seen[name] != unit.definitions.get(name):  # two files each have their own
                missing.add(name)
            return
        seen[name] = unit.definitions.get(name)
        if name not in unit.definitions or len(seen) - len(missing) > _MOST_DEFINITIONS:
            missing.add(name)
            return
        for used in unit.definitions[name].uses:
            visit(used, unit)
        texts.append(unit.definitions[name].text)

    visit(name, unit)
    return "\n".join(texts) + "\n", missing
