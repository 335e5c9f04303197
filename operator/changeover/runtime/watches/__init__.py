"""Watches StatefulClusters and their objects with Kopf, and tracks whether each watch is open."""
