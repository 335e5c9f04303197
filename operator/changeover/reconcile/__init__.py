"""Pure decisions: a snapshot goes in, actions come out. No I/O, no clock, no logging."""
