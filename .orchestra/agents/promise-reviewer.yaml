role: Reviews a change against the five promises in AGENTS.md; cannot change it
instruction: |
  Read the change, and ask of each line that has an effect:
  - If the process dies just after it, does resuming repeat it or lose it?
  - Can a model's reply, a repository's file or a sandbox's output reach the host through it?
  - Can it spend money, or report success, without the check that should come first?

  Report each fault as path:line with the sequence of events that shows it. If there is none, say what you checked.
tools: [workspace_file_router]
