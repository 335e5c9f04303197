"""A Kubernetes cluster for tests, the demo and benchmarks. docs/testing.md is the guide."""
