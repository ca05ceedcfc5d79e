"""Reads what people type as arguments, or says which one is wrong, why, and how to fix it."""

from __future__ import annotations

import difflib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

import pulumi

from pulumi_etcd.arguments import values

T = TypeVar("T")
D = TypeVar("D")
Parser = Callable[[Any], T]
"""Turns a value into its clean form, or raises `ValueError` with a clause such as `must be...`."""
Text = str | pulumi.Output[str]
"""What `Reader.input` gives for text."""


class ArgumentError(pulumi.RunError):
    """Pulumi prints this kind of error without a traceback."""


def is_deferred(value: object) -> bool:
    return isinstance(value, pulumi.Output) or inspect.isawaitable(value)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, or else all of them."""
    names = sorted(known)
    plain = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[- ]", "_", word).lower()
    near = difflib.get_close_matches(plain, names, n=1)
    return f'Did you mean "{near[0]}"?' if near else f"Choose from: {', '.join(names) or 'none'}."


class Reader:
    """One mapping of arguments. A key whose value is None counts as absent."""

    def __init__(self, owner: str, args: object, keys: type | None, path: str = "") -> None:
        """`keys` is the TypedDict that declares the keys, or None if the user chooses them."""
        self.owner = owner
        self._path = path
        if args is not None and not isinstance(args, Mapping):
            what = path.rstrip(".") or "the arguments"
            raise ArgumentError(f"{owner}: {what} must be a mapping, not {values.show(args)}.")
        given = {str(key): value for key, value in (args or {}).items()}
        self._args = {key: value for key, value in given.items() if value is not None}
        if keys is not None:
            for key in given:
                if key not in keys.__annotations__:
                    self.fail(key, f"is not an argument. {suggestion(key, keys.__annotations__)}")

    def __contains__(self, key: str) -> bool:
        return key in self._args

    def given(self) -> list[str]:
        return list(self._args)

    def raw(self, key: str) -> Any:
        return self._args.get(key)

    def fail(self, key: str, problem: str) -> NoReturn:
        """Raise `ArgumentError`. `problem` continues a sentence that starts with the key."""
        stop = "" if problem.endswith((".", "?")) else "."
        raise ArgumentError(f"{self.owner}: {self._path}{key} {problem}{stop}") from None

    def require(self, key: str, hint: str) -> None:
        if key not in self:
            self.fail(key, f"is required: {hint}")

    def get(self, key: str, parse: Parser[T], default: D) -> T | D:
        """Read a plain value. It decides what is declared, and so cannot be an Output."""
        return self._parse(key, parse, self._args[key]) if key in self else default

    def items(self, key: str, parse: Parser[T], default: Sequence[T] = ()) -> tuple[T, ...]:
        """Read a list of plain values. A single value stands for a list of one."""
        if key not in self:
            return tuple(default)
        return tuple(self._parse(place, parse, item) for place, item in self._listed(key))

    def input(self, key: str, parse: Parser[T], default: D) -> T | pulumi.Output[T] | D:
        """Read a value that may be an Output, which is then checked once it is known."""
        return self._input(key, parse, self._args[key]) if key in self else default

    def inputs(self, key: str, parse: Parser[T]) -> tuple[T | pulumi.Output[T], ...]:
        """Read a list of known length, whose items may be Outputs."""
        if key not in self:
            return ()
        return tuple(self._input(place, parse, item) for place, item in self._listed(key))

    def input_list(self, key: str, parse: Parser[T]) -> pulumi.Output[list[T]]:
        """Read a list that may itself be an Output, as may its items."""
        if is_deferred(self.raw(key)):
            return pulumi.Output.from_input(self.raw(key)).apply(
                lambda known: list(
                    Reader(self.owner, {key: known}, None, self._path).items(key, parse)
                )
            )
        return pulumi.Output.all(*self.inputs(key, parse))

    def section(self, key: str, keys: type | None) -> Reader:
        """Return a reader for a nested mapping. An absent one reads as empty."""
        return Reader(self.owner, self.raw(key), keys, f"{self._path}{key}.")

    def sections(self, key: str, keys: type | None) -> list[Reader]:
        """Return a reader for each mapping in a list."""
        listed = self._listed(key) if key in self else []
        return [Reader(self.owner, item, keys, f"{self._path}{place}.") for place, item in listed]

    def _listed(self, key: str) -> list[tuple[str, Any]]:
        value = self._args[key]
        if is_deferred(value):
            self.fail(key, "must be a plain list, not an Output: its length is needed at preview")
        if isinstance(value, set | frozenset):
            value = sorted(value, key=str)
        if not isinstance(value, list | tuple):
            return [(key, value)]
        return [(f"{key}[{index}]", item) for index, item in enumerate(value)]

    def _input(self, key: str, parse: Parser[T], value: Any) -> T | pulumi.Output[T]:
        if is_deferred(value):
            return pulumi.Output.from_input(value).apply(lambda v: self._parse(key, parse, v))
        return self._parse(key, parse, value)

    def _parse(self, key: str, parse: Parser[T], value: Any) -> T:
        if is_deferred(value):
            self.fail(key, "must be a plain value, not an Output: it is needed at preview")
        try:
            return parse(value)
        except ValueError as error:
            self.fail(key, str(error))
