"""The lab, and everything that runs on real pods."""
