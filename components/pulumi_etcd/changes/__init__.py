"""Who changed which key, and when, from the store alone.

A request in the shipped log names its client, but what it did is known only by running it. So
`search` replays a window of the log. `witness` reads each batch's new `records` from the replaying
etcd's file, `authors` says whose request made each, and `latest` has the keys' old values.

`reversal` works out an undo from the changes, and `usage` sums them up by prefix.
"""
