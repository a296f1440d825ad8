"""The use cases and the reconcile loops: the only code that joins the core, the store, agents and backends."""
