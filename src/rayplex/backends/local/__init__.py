"""Clusters on this machine: one raylet for each node."""
