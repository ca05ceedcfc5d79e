"""A command-line parser that never silently ignores a flag."""

from __future__ import annotations

import argparse
import functools
from typing import Any


class StrictParser(argparse.ArgumentParser):
    """Refuses a second value for the same setting, where argparse would keep only the last.

    It does so even when one value comes before a subcommand and the other after. A flag that may
    be repeated takes `action="append"`.
    """

    def __init__(self, *args: Any, given: dict[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.given = {} if given is None else given
        """The flag that has set each destination. A parser shares this with its subparsers."""
        self.register("action", None, _StoreOnce)
        self.register("action", "store", _StoreOnce)
        self.register("action", "store_const", functools.partial(_StoreOnce, nargs=0))

    def add_subparsers(self, **kwargs: Any) -> Any:
        commands: Any = functools.partial(StrictParser, given=self.given)
        return super().add_subparsers(parser_class=commands, **kwargs)

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        self.given.clear()
        return super().parse_args(args, namespace)


class _StoreOnce(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if option_string and isinstance(parser, StrictParser):
            flag, earlier = "/".join(self.option_strings), parser.given.get(self.dest)
            if earlier == flag and self.nargs != 0:
                parser.error(f"{flag} is given twice, and takes only one value: give it once")
            if earlier not in (None, flag):
                parser.error(f"{flag} cannot go with {earlier}: give only one of them")
            parser.given[self.dest] = flag
        setattr(namespace, self.dest, self.const if self.nargs == 0 else values)
