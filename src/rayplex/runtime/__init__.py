"""The code that runs inside every driver and worker of a job.

The agent ships this folder with each job under the name `rayplex_fence`, so that it needs no installation and always
matches the agent. Its modules therefore import each other by relative name, and nothing but Ray and the standard
library.
"""
