"""Everything durable: the database, uploaded packages and job logs."""
