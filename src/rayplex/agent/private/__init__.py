"""Every use that the agent makes of Ray's private names. `tests/contracts` checks them against the installed Ray."""
