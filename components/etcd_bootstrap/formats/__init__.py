"""Every document that is stored or sent. A stored field keeps its name and its meaning."""
