"""What the agents say about the cluster.

`describing` makes an agent's status from its view. `conditions` lists what can be wrong, and
`verdict` sums that up as whole or degraded. `events` and `event_filter` make the history.
`notifier` says when the webhook gets one of the `messages`, and `sender` from which agent.
"""
