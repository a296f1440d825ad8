"""The processes that run beside Ray: the agent next to the head, and the launcher of each node.

They need only the standard library and `ray[default]`, and keep no state that Ray could not give them again.
"""
