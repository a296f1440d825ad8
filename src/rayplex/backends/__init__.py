"""What runs a cluster's nodes and its agent."""
