"""Who gets which nodes, and when.

`Scheduler` is the way in: events change the `Board`, `decide` takes turns until nothing more can be done, and the
board's `Outcome` says what to store and then to do. A decision moves only nodes that are known to be empty, so it takes
effect at once; every other node has to be drained first. It looks at the front of each ranking and at what changed,
so its cost does not grow with the cluster or the queue.
"""
