"""The fork server, which starts a job's Python processes from one that has imported Ray already.

It only makes starting faster. Whenever a fork could differ from a fresh process, or the server is not there, the caller
starts a fresh one.
"""
