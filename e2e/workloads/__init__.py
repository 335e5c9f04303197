"""The programs of examples/, as the tests and the demo run them."""
