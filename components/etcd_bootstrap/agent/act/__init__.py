"""Carrying out the planner's actions."""
