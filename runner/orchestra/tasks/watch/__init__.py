"""`orchestra watch`: polling forges, and answering their events with runs on this machine or its fleet.

The watcher may be killed at any moment. So whatever it must not repeat is written on the forge first, in the
thread's progress comment, and its runs are processes of their own.

`watcher` is the loop, and `repository` one pass over one repository. `requests` finds what people have asked for,
`claims` starts a run and reports on it, `issues` and `pulls` decide what each thread needs, and `recurring` opens
issues for recurring goals. `memory` only saves requests.
"""
