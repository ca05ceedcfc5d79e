"""The snapshots and the shipped log in a store: adding to them, and restoring from them."""
