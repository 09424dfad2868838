"""The life of a run, from a request to its result.

Read `pipeline` first: it is the outline of what a run does. Then follow a run in the order that it happens:

1. `api` takes the request, and returns a `handle.Run` to watch and steer it with.
2. `prepare` turns the request into a stored run. `preflight` checks that this machine can execute it.
   `task_start` finds the earlier work that it continues or is stacked on, and `series` plans several runs.
3. `executor` runs the pipeline until it ends or is stopped, and saves the results.
4. `services` builds what the pipeline works with, from the models, tools and sandboxes that `resources` opens.
   `environment` chooses the setup and checks, unless the user set them.
5. `rounds` gives the team its task, has the change checked and reviewed, and sends doubts back.
   `attempts` has the team try the first task several times side by side.
6. `delivery` commits the change to a branch and publishes it.

A run that has stopped can be continued: see `resume`, with `resume_options` and `limit_remedy`. `fork`, `replay`
and `update` each make a new run from it. To execute a run elsewhere, `detach` starts `background` as a
process of its own, and `fleet` sends it to other machines.
"""
