"""A YAML document that remembers where each value stood."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from itertools import chain
from typing import Any, TypeAlias, cast

import yaml

from volcano_py.errors import UserError

Place: TypeAlias = tuple[str | int, ...]

MAX_BYTES = 1 << 20  # What a ConfigMap holds.
_MAX_VALUES = 100_000
_MAX_DEPTH = 32
_MAX_EXPANDED_MIB = 8
_MAX_NUMBER_LENGTH = 64  # YAML reads 1:1:1 in base 60, in quadratic time.
_NULL_TAG = "tag:yaml.org,2002:null"
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


class _Refused(yaml.MarkedYAMLError):
    """Valid to the parser, but not to us."""


class _Loader(yaml.SafeLoader):
    """Counts an alias as a copy, since a few of them can stand for billions of values."""

    _depth = _values = _characters = 0

    def scan_to_next_token(self) -> None:
        """Skips a tab that is not indentation, as Volcano and kubectl do. PyYAML refuses it."""
        super().scan_to_next_token()
        while self.peek() == "\t" and (self.flow_level or not self.allow_simple_key):
            self.forward()
            super().scan_to_next_token()

    def documents(self) -> Iterator[yaml.Node]:
        """Leaves out the empty ones, as after a `---` at the end of a file."""
        while self.check_node():
            if (root := self.get_node()) and root.tag != _NULL_TAG:
                yield root

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        if self.check_event(yaml.AliasEvent):
            node = super().compose_node(parent, index)
            self._count_copy(node, self._depth)
            return node
        self._count(self.peek_event(), self._depth)  # type: ignore[no-untyped-call]
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        if isinstance(node, yaml.MappingNode):
            _check_keys(node)
        elif node.tag in _NUMBER_TAGS and len(node.value) > _MAX_NUMBER_LENGTH:
            problem = f"a number is longer than {_MAX_NUMBER_LENGTH} characters; quote it"
            raise _Refused(problem=problem, problem_mark=node.start_mark)
        return node

    def _count_copy(self, node: yaml.Node, depth: int) -> None:
        # A collection has no end yet if it holds an alias of itself.
        self._count(node, depth if node.end_mark else _MAX_DEPTH + 1)
        if isinstance(node, yaml.CollectionNode):
            pairs = isinstance(node, yaml.MappingNode)
            for inner in chain.from_iterable(node.value) if pairs else node.value:
                self._count_copy(inner, depth + 1)

    def _count(self, value: yaml.Node | yaml.Event, depth: int) -> None:
        self._values += 1
        if isinstance(value, yaml.ScalarNode | yaml.ScalarEvent):
            self._characters += len(value.value)
        if depth > _MAX_DEPTH:
            problem = f"is nested more than {_MAX_DEPTH} deep"
        elif self._values > _MAX_VALUES:
            problem = f"expands to more than {_MAX_VALUES:,} values"
        elif self._characters > _MAX_EXPANDED_MIB << 20:
            problem = f"expands to more than {_MAX_EXPANDED_MIB} MiB"
        else:
            return
        raise _Refused(problem=problem, problem_mark=cast("yaml.Mark", value.start_mark))


def _as_text(loader: _Loader, node: yaml.ScalarNode) -> str:
    """The YAML of Kubernetes and Volcano has no dates, and no meaning for a bare =."""
    return loader.construct_scalar(node)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _as_text)
_Loader.add_constructor("tag:yaml.org,2002:value", _as_text)


def _check_keys(mapping: yaml.MappingNode) -> None:
    keys = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _Refused(problem="a key should be plain text", problem_mark=key.start_mark)
        if key.value in keys:
            problem = f"{key.value[:64]!r} is given twice; remove one"
            raise _Refused(problem=problem, problem_mark=key.start_mark)
        keys.add(key.value)


def _hint(mark: yaml.Mark | None) -> str:
    """Text that is copied from a web page or a chat often has spaces that only look like ours."""
    lines = mark.buffer.split("\n")[: mark.line + 1] if mark and mark.buffer else []
    for number, line in enumerate(lines, 1):
        if "\N{NO-BREAK SPACE}" in line:
            return f"replace the no-break space in line {number} with a plain one"
    return "check the indentation, quotes and brackets up to here"


class Document:
    def __init__(self, source: bytes | str, name: str, *, secret: bool = False) -> None:
        """With `secret`, errors leave out the parser's words, which can quote the text."""
        self._name, self._secret = name, secret
        with self._reading(source):
            loader = _Loader(source)
            roots = loader.documents()
            self._take(loader, next(roots, None))
            if second := next(roots, None):
                problem = "a second document begins here, and there may be only one"
                raise _Refused(problem=problem, problem_mark=second.start_mark)

    @classmethod
    def each(cls, source: str, name: str) -> list["Document"]:
        """The documents of a file that may hold several. The limits are for all together."""
        reader, documents = cls("", name), []
        with reader._reading(source):
            loader = _Loader(source)
            for root in loader.documents():
                reader._take(loader, root)
                documents.append(copy(reader))
        if not documents:
            raise UserError(f"{name}: is empty")
        return documents

    def _take(self, loader: _Loader, root: yaml.Node | None) -> None:
        self._root = root
        self.value: Any = loader.construct_document(root) if root else None

    @contextmanager
    def _reading(self, source: bytes | str) -> Iterator[None]:
        name, secret = self._name, self._secret
        if len(source) > MAX_BYTES:
            raise UserError(f"{name}: is larger than 1 MiB")
        try:
            yield
        except _Refused as error:
            raise self._at(error.problem_mark, str(error.problem)) from error
        except yaml.MarkedYAMLError as error:
            words = ", ".join(filter(None, (error.context, error.problem)))
            problem = "" if secret else f": {words}"
            hint = _hint(error.problem_mark)
            raise self._at(error.problem_mark, f"broken YAML{problem}; {hint}") from error
        except Exception as error:  # A wrong tag, such as !!bool x, can raise anything.
            cause = "" if secret else ": " + str(error).partition("\n")[0]
            raise UserError(f"{name}: broken YAML{cause}; check its encoding and tags") from error

    def error(self, place: Place, message: str) -> UserError:
        """Point at the value, or at the nearest one around it that exists."""
        node = self._root
        mark = node.start_mark if node else None
        for step in place:
            if isinstance(node, yaml.SequenceNode) and step in range(len(node.value)):
                node = node.value[int(step)]
                mark = node.start_mark
            elif isinstance(node, yaml.MappingNode):
                key, node = next((p for p in node.value if p[0].value == step), (None, None))
                mark = key.start_mark if key else mark
        path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
        return self._at(mark, f"{path.lstrip('.') or 'the file'}: {message}")

    def _at(self, mark: yaml.Mark | None, message: str) -> UserError:
        position = f":{mark.line + 1}:{mark.column + 1}" if mark else ""
        return UserError(f"{self._name}{position}: {message}")
