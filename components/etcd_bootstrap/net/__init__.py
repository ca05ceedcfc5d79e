"""Small network clients, since the agent may use only the standard library."""
