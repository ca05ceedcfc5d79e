"""The work that goes on beside the loop."""
