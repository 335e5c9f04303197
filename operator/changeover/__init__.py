"""Moves stateful workloads to a new user or group, one member at a time, with their data."""
