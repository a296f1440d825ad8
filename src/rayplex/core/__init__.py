"""The rules, as pure code: no I/O, no clock and no third-party library."""
