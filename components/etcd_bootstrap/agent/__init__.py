"""The agent that runs on each machine. It does the I/O, and leaves the decisions to `rules`.

`loop` makes a view with `observe`, asks the rules for a step, and carries that out with `act`.
`runner` runs the duties beside the loop, as `jobs`. `serve` tells people and other agents what this
one knows. They share `instructions` (settings, keys and orders), `data_dir` (the disk), `own_etcd`
and `worker` (a background thread). `command` and `order` are the two command lines.
"""
