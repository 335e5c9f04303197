"""Tests on three real nodes. Each starts a lab of its own, so they run one at a time."""
