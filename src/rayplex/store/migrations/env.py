"""Alembic's entry point. `store.formats` hands it an open transaction."""

from alembic import context

from rayplex.store.schema import metadata

context.configure(connection=context.config.attributes["connection"], target_metadata=metadata)
context.run_migrations()
