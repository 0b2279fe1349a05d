"""A YAML document that remembers where each value stood."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import TypeAlias

import yaml

from volcano_py.errors import UserError

Place: TypeAlias = tuple[str | int, ...]

MAX_BYTES = 1 << 20  # What a ConfigMap holds.
_MAX_VALUES = 100_000
_MAX_DEPTH = 32
_MAX_EXPANDED_MIB = 8


class Document:
    def __init__(self, source: bytes | str, name: str) -> None:
        self._name = name
        self._values = self._characters = 0
        with self._reading(source):
            loader = yaml.SafeLoader(source)
            self._take(loader, loader.get_single_node())

    @classmethod
    def each(cls, source: str, name: str) -> list["Document"]:
        """The documents of a file that may hold several. The limits are for all together."""
        reader, documents = cls("{}", name), []
        with reader._reading(source):
            loader = yaml.SafeLoader(source)
            while loader.check_node():
                reader._take(loader, loader.get_node())
                if reader.value is not None:
                    documents.append(copy(reader))
        if not documents:
            raise UserError(f"{name}: is empty")
        return documents

    def _take(self, loader: yaml.SafeLoader, root: yaml.Node | None) -> None:
        if root is None:
            raise UserError(f"{self._name}: is empty")
        self._check(root, 0)
        self._root: yaml.Node | None = root
        self.value = loader.construct_document(root)

    @contextmanager
    def _reading(self, source: bytes | str) -> Iterator[None]:
        name = self._name
        if len(source) > MAX_BYTES:
            raise UserError(f"{name}: is larger than 1 MiB")
        try:
            yield
        except yaml.MarkedYAMLError as error:
            problem = ", ".join(filter(None, (error.context, error.problem)))
            hint = "check the indentation, quotes and brackets up to here"
            raise self._at(error.problem_mark, f"broken YAML: {problem}; {hint}") from error
        except RecursionError as error:
            raise UserError(f"{name}: is nested more than {_MAX_DEPTH} deep") from error
        except UserError:
            raise
        except Exception as error:  # A wrong tag, such as !!bool x, can raise anything.
            cause = str(error).partition("\n")[0]
            raise UserError(f"{name}: broken YAML: {cause}; check its encoding and tags") from error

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

    def _check(self, node: yaml.Node, depth: int) -> None:
        """Walk as if aliases were copies, since a few of them can stand for billions of values."""
        self._values += 1
        if depth > _MAX_DEPTH:
            raise self._at(node.start_mark, f"is nested more than {_MAX_DEPTH} deep")
        if self._values > _MAX_VALUES:
            raise self._at(node.start_mark, f"expands to more than {_MAX_VALUES:,} values")
        if isinstance(node, yaml.ScalarNode):
            self._count_text(node)
        elif isinstance(node, yaml.SequenceNode):
            for item in node.value:
                self._check(item, depth + 1)
        elif isinstance(node, yaml.MappingNode):
            keys = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise self._at(key.start_mark, "a key should be plain text")
                if key.value in keys:
                    raise self._at(key.start_mark, f"{key.value!r} is given twice; remove one")
                keys.add(key.value)
                self._count_text(key)
                self._check(value, depth + 1)

    def _count_text(self, node: yaml.ScalarNode) -> None:
        self._characters += len(node.value)
        if self._characters > _MAX_EXPANDED_MIB << 20:
            raise self._at(node.start_mark, f"expands to more than {_MAX_EXPANDED_MIB} MiB")
