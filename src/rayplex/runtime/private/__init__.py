"""Every use that the runtime makes of Ray's private names. `tests/contracts` checks them against the installed Ray."""
