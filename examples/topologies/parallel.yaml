# Two writers work at once in sandboxes of their own. Git merges them, and a third agent sums up.
# orchestra-run --config examples/topologies/parallel.yaml
goal: Improve the least cared-for module.
topology: parallel
synthesizer: editor
agents:
  - id: coder
    instruction: Fix its bugs. Post each change of behaviour under the topic `changes`.
    tools: [shell, file_writer, search, post_message]
  - id: writer
    instruction: Document it, and leave its logic alone.
  - id: editor
    instruction: Check the documentation against the whiteboard's `changes`, and sum up.
    tools: [workspace_file_router, read_messages]
