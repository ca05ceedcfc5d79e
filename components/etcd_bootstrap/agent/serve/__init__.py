"""What the agent tells people and other agents.

`reporter` logs and publishes the status, and answers on the health port, with `metrics`. `peers`
has both sides of the calls between agents. `listener` is the HTTP server for the two ports.
`history_writer` and `log_uploader` keep events and log lines in the store.
"""
