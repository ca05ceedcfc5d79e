"""The `etcd-bootstrap` executable. It imports only the command that was asked for."""

from __future__ import annotations

import gc
import importlib
import sys

_COMMANDS = {"agent": "agent.command", "order": "agent.order"}
"""Any other command line goes to `oneshot`, whose flags may come before its command."""


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    if arguments and arguments[0] in _COMMANDS:
        module, arguments = _COMMANDS[arguments[0]], arguments[1:]
    else:
        module = "oneshot"
    # Nothing that an import makes is garbage, and looking for it would take a tenth of the start.
    gc.disable()
    command = importlib.import_module(f"etcd_bootstrap.{module}")
    gc.freeze()
    gc.enable()
    status: int = command.main(arguments)
    return status


if __name__ == "__main__":
    sys.exit(main())
