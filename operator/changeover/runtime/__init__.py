"""The running operator: watches, the queue, the executor, settings, logs, metrics and probes."""
