"""Turn the statements of a C function into a `Graph`.

Helpers are written out where they are called. A `for` between literal bounds is written out once
for each count, and any other loop as two `if`s. What has no place in a graph, such as a union or a
pointer, is replaced by an operand or by 0: that makes a worse guess, and never an error.
"""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from tree_sitter import Node

from surrogatelib.compnet import syntax
from surrogatelib.compnet.reader.graphs import BINARY, UNARY, Graph, TooLongError
from surrogatelib.compnet.reader.libm import CONSTANTS, DEFINED
from surrogatelib.compnet.syntax import WHOLE, field, text_of

_MOST_TURNS, _OTHER_TURNS, _DEEPEST_CALL, _MOST_STEPS = 64, 2, 8, 20_000
# What a macro leaves in `(x) - 1` or `(8)`. To a parser that knows no names, the first is a cast.
_BRACKETED = re.compile(r"((?:[-+*/(,=<>?:]|return)\s*)\(\s*([A-Za-z_]\w*)\s*\)(?=\s*[-+*&])")


class _Value(NamedTuple):
    """A part, and whether it is a "real", a "whole" number, or the "margin" of a condition."""

    part: int
    kind: str = "real"


Names = dict[str, _Value]
Returns = list[tuple[int | None, int]]  # in order: the margin under which, or None, and the result


@cache
def _library() -> dict[str, Node]:
    return _definitions(syntax.parse(DEFINED))


def _definitions(root: Node) -> dict[str, Node]:
    return {each.name: node for node in syntax.top_level(root) if (each := syntax.signature(node))}


class _Lowering:
    def __init__(self, root: Node) -> None:
        self.graph, self.depth, self.steps = Graph(), 0, 0
        self.functions = _library() | _definitions(root)
        self.zero, self.globals = _Value(self.graph.literal(0)), dict[str, Any]()
        for node in syntax.top_level(root):
            if node.type == "declaration":
                for declarator in node.children_by_field_name("declarator"):
                    self.globals[syntax.declared(declarator)[0]] = node

    def skip(self, what: str, instead: _Value | None = None) -> _Value:
        self.graph.unread[what] = None
        return instead or self.zero

    def number(self, value: _Value) -> _Value:
        if value.kind != "margin":
            return value
        return _Value(self.graph.choose(value.part, self.graph.literal(1), self.zero.part), "whole")

    def margin(self, value: _Value) -> int:
        if value.kind == "margin":
            return value.part
        return self.graph.apply("neg", self.graph.apply("equal", value.part, self.zero.part))

    def converted(self, value: _Value, kind: str) -> _Value:
        """The value as the C type `kind`."""
        if kind in ("bool", "_Bool"):
            return _Value(self.margin(value), "margin")
        if not WHOLE.search(kind):
            return _Value(self.number(value).part)
        cut = value.kind == "real"
        return _Value(self.graph.apply("trunc", value.part), "whole") if cut else value

    def binary(self, operator: str, left: _Value, right: _Value) -> _Value:
        apply = self.graph.apply
        if operator in ("&&", "||"):
            joined = "fmin" if operator == "&&" else "fmax"
            return _Value(apply(joined, self.margin(left), self.margin(right)), "margin")
        left, right = self.number(left), self.number(right)
        if operator in ("<", "<=", ">", ">="):
            low, high = (left.part, right.part)[:: 1 if "<" in operator else -1]
            margin = high if low == self.zero.part else apply("-", high, low)
            if left.kind == right.kind == "whole":  # these can be equal, so 0 must be no boundary
                margin = apply("+", margin, self.graph.literal(0.5 if "=" in operator else -0.5))
            return _Value(margin, "margin")
        if operator in ("==", "!="):
            same = apply("equal", left.part, right.part)
            return _Value(same if operator == "==" else apply("neg", same), "margin")
        if (operator := "fmod" if operator == "%" else operator) not in BINARY:
            return self.skip(f"the operator {operator}", left)
        result = _Value(apply(operator, left.part, right.part))
        if left.kind == right.kind == "whole":
            return (
                self.converted(result, "int") if operator == "/" else result._replace(kind="whole")
            )
        return result

    def place(self, node: Node, names: Names) -> str:
        """What a variable, or an array's element at a literal index, is called."""
        if node.type != "subscript_expression":
            return text_of(node)
        index = self.graph.parts[self.expression(field(node, "index"), names).part]
        if index.operator != "literal":
            self.skip("a computed index")
        at = 0 if index.variables else index.value
        return f"{self.place(field(node, 'argument'), names)}[{at:g}]"

    def look_up(self, name: str, names: Names) -> _Value:
        if name not in names and isinstance(node := self.globals.get(name.split("[")[0]), Node):
            declared: Names = {}
            self.globals[name.split("[")[0]] = declared
            self.declare(node, declared)
        found = names.get(name) or self.globals.get(name.split("[")[0], {}).get(name)
        if not found and name in CONSTANTS:
            return _Value(self.graph.literal(CONSTANTS[name]))
        return found or self.skip(f"the name {name}")

    def assign(self, target: Node, operator: str, value: _Value, names: Names) -> _Value:
        name = self.place(target, names)
        before = self.look_up(name, names) if operator or "[" not in name else self.zero
        value = self.binary(operator, before, value) if operator else value
        names[name] = self.converted(value, "double" if before.kind == "real" else "int")
        return names[name]

    def expression(self, node: Node, names: Names) -> _Value:
        def of(name: str) -> _Value:
            return self.expression(field(node, name), names)

        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise TooLongError
        operator = text_of(node.child_by_field_name("operator"))
        match node.type:
            case "number_literal":
                value, whole = syntax.number(text_of(node))
                return _Value(self.graph.literal(value), "whole" if whole else "real")
            case "identifier" | "subscript_expression" | "field_expression" | "true" | "false":
                return self.look_up(self.place(node, names), names)
            case "parenthesized_expression" | "comma_expression":
                return [self.expression(each, names) for each in node.named_children][-1]
            case "binary_expression":
                return self.binary(operator, of("left"), of("right"))
            case "unary_expression" if operator == "!":
                return _Value(self.graph.apply("neg", self.margin(of("argument"))), "margin")
            case "unary_expression":
                part, kind = self.number(of("argument"))
                return _Value(self.graph.apply("neg", part) if operator == "-" else part, kind)
            case "string_literal":  # as in nan("")
                return self.zero
            case "cast_expression":
                return self.converted(of("value"), text_of(field(node, "type")))
            case "conditional_expression":
                margin = self.margin(of("condition"))
                return self.either(margin, of("consequence"), of("alternative"))
            case "assignment_expression":
                return self.assign(field(node, "left"), operator[:-1], of("right"), names)
            case "update_expression":
                one = _Value(self.graph.literal(1), "whole")
                before = of("argument")
                after = self.assign(field(node, "argument"), operator[0], one, names)
                return after if text_of(node).startswith(operator) else before
            case "call_expression":
                given = [self.expression(a, names) for a in field(node, "arguments").named_children]
                return self.call(text_of(field(node, "function")).strip("( )"), given)
        return self.skip(f"a {node.type.replace('_', ' ')}")

    def either(self, margin: int, then: _Value, otherwise: _Value) -> _Value:
        then, otherwise = self.number(then), self.number(otherwise)
        kind = then.kind if then.kind == otherwise.kind else "real"
        return _Value(self.graph.choose(margin, then.part, otherwise.part), kind)

    def call(self, name: str, given: list[_Value]) -> _Value:
        if name not in self.functions:
            name = name.removeprefix("__builtin_")
            name = syntax.LIBM.get(name, name).removesuffix("_sign")
        if name not in self.functions or self.depth == _DEEPEST_CALL:
            if name in {1: UNARY, 2: BINARY}.get(len(given), ()):
                return _Value(self.graph.apply(name, *(self.number(each).part for each in given)))
            return self.skip(f"the call of {name}", given[0] if given else None)
        signature = syntax.signature(self.functions[name])
        assert signature
        pairs = zip(signature.arguments.items(), given, strict=False)
        names = {argument: self.converted(value, kind) for (argument, kind), value in pairs}
        body = field(self.functions[name], "body")
        self.depth += 1
        if [each.type for each in body.named_children] == ["return_statement"]:
            result = self.expression(body.named_children[0].named_children[0], names)
        else:
            *guarded, (_, part) = self.statement(body, names) or [(None, self.zero.part)]
            for margin, value in reversed(guarded):
                part = value if margin is None else self.graph.choose(margin, value, part)
            result = _Value(part)
        self.depth -= 1
        return self.converted(result, signature.returns)

    def declare(self, node: Node, names: Names) -> None:
        def initialise(name: str, value: Node | None) -> None:
            if value and value.type == "initializer_list":
                for at, each in enumerate(value.named_children):
                    initialise(f"{name}[{at}]", each)
            elif value:
                names[name] = self.converted(self.expression(value, names), kind)
            else:
                names[name] = self.zero._replace(kind="whole" if WHOLE.search(kind) else "real")

        kind = text_of(field(node, "type"))
        for declarator in node.children_by_field_name("declarator"):
            initialise(syntax.declared(declarator)[0], declarator.child_by_field_name("value"))

    def branch(self, margin: int, then: list[Node], otherwise: list[Node], names: Names) -> Returns:
        first, second, apply = dict(names), dict(names), self.graph.apply
        early, late = self.statements(then, first), self.statements(otherwise, second)
        if _always(late) and not _always(early):
            margin, early, late, first, second = apply("neg", margin), late, early, second, first
        if _always(early):
            names.update(second)
        else:
            opposite = apply("neg", margin)
            late = [(apply("fmin", opposite, m), value) for m, value in late if m is not None]
            for name in (name for name in first | second if first.get(name) != second.get(name)):
                names[name] = self.either(
                    margin, *(e.get(name, self.zero) for e in (first, second))
                )
        return [(margin if m is None else apply("fmin", margin, m), v) for m, v in early] + late

    def counts(self, loop: Node, names: Names) -> tuple[str, range] | None:
        """The counter of `for (i = 0; i < 4; i++)` or the like, and its values."""
        test, update = (
            " ".join(word for word in syntax.tokens(text_of(part)) if word not in "()")
            for part in map(loop.child_by_field_name, ("condition", "update"))
        )
        pattern = r"(\w+) ([<>])(=?) (\w+) ; (?:\1 [-+]{2}|[-+]{2} \1|\1 [-+]= 1)"
        if not (found := re.fullmatch(pattern, f"{test} ; {update}")):
            return None
        bound = self.expression(field(field(loop, "condition"), "right"), names)
        first, last = (self.graph.parts[e.part] for e in (self.look_up(found[1], names), bound))
        if not first.operator == last.operator == "literal":
            return None
        step = 1 if found[2] == "<" else -1
        values = range(int(first.value), int(last.value) + step * len(found[3]), step)
        return (found[1], values) if len(values) <= _MOST_TURNS else None

    def loop(self, node: Node, names: Names) -> Returns:
        start, test, update = map(node.child_by_field_name, ("initializer", "condition", "update"))
        body, returns = field(node, "body"), self.statements([start] if start else [], names)
        if counted := self.counts(node, names):
            for count in counted[1]:
                names[counted[0]] = _Value(self.graph.literal(count), "whole")
                if _always(returns := returns + self.statement(body, names)):
                    break
            return returns
        self.skip(f"a loop that is not a count of up to {_MOST_TURNS} between literals")
        turn = [body, update] if update else [body]
        if node.type == "do_statement":
            returns += self.statement(body, names)
        for _ in range(_OTHER_TURNS):
            margin = self.margin(self.expression(test, names)) if test else self.graph.literal(1)
            returns += self.branch(margin, turn, [], names)
        return returns

    def statements(self, nodes: list[Node], names: Names) -> Returns:
        returns: Returns = []
        for node in nodes:
            if _always(returns := returns + self.statement(node, names)):
                break
        return returns

    def statement(self, node: Node, names: Names) -> Returns:
        match node.type:
            case "compound_statement":
                inner = (each for each in node.named_children if each.type == "declaration")
                declarators = (
                    d for each in inner for d in each.children_by_field_name("declarator")
                )
                hidden = {n: names[n] for n, _ in map(syntax.declared, declarators) if n in names}
                returns = self.statements(node.named_children, names)
                names.update(hidden)
                return returns
            case "labeled_statement":
                return self.statements(node.named_children[1:], names)
            case "else_clause" | "expression_statement":
                return self.statements(node.named_children, names)
            case "return_statement":
                return [(None, self.number(self.expression(node.named_children[0], names)).part)]
            case "if_statement":
                margin = self.margin(self.expression(field(node, "condition"), names))
                otherwise = node.children_by_field_name("alternative")
                return self.branch(margin, [field(node, "consequence")], otherwise, names)
            case "for_statement" | "while_statement" | "do_statement":
                return self.loop(node, names)
            case "declaration":
                self.declare(node, names)
            case _:
                self.expression(node, names)
        return []


def _always(returns: Returns) -> bool:
    return bool(returns) and returns[-1][0] is None


def _unbracketed(found: re.Match) -> str:
    is_type = found[2] in (*syntax.REALS, "bool", "_Bool", "void") or WHOLE.match(found[2])
    return found[0] if is_type else f"{found[1]} {found[2]} "


def lower(text: str, name: str, ranges: Mapping[int, tuple[float, float]] | None = None) -> Graph:
    """The graph of a function, whose arguments are between -1 and 1. The text has no comments.

    An argument with one of the `ranges` is written as its middle plus a multiple of such a number.
    The graph of a function that is too long or too deep to read is just 0.
    """
    lowering = _Lowering(syntax.parse(_BRACKETED.sub(_unbracketed, text)))
    graph, given = lowering.graph, []
    for position in range(syntax.MOST_ARGUMENTS):
        part = graph.argument(position)
        if (ends := (ranges or {}).get(position, (-1, 1))) != (-1, 1):
            spread = graph.apply("*", part, graph.literal((ends[1] - ends[0]) / 2))
            part = graph.apply("+", spread, graph.literal((ends[0] + ends[1]) / 2))
        given.append(_Value(part))
    try:
        graph.result = lowering.number(lowering.call(name, given)).part
    except (TooLongError, RecursionError, LookupError, ValueError, OverflowError):
        lowering.skip("a function so long or unusual")
    return graph
