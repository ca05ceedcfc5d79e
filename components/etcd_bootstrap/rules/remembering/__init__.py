"""What an agent carries from one view to the next.

`memory` keeps failed actions and etcd's exits, and adds all that is remembered to each view. It
uses `timers` (how long conditions have lasted), `absences` (which storage counts as gone) and
`latencies` (how slow this member is).
"""
