"""What the agent serves: its health and metrics, and its answers to other agents."""
