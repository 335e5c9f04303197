"""Talking to the API server: requests, exec and the Lease."""
