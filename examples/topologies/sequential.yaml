# Each step gets the last one's output. {diagnosis} is filled from shared state.
# orchestra-run --config examples/topologies/sequential.yaml
goal: Find one bug and fix it.
topology: sequential
agents:
  - id: analyst
    instruction: Name the bug and its cause, as path:line.
    tools: [workspace_file_router]
    output_key: diagnosis
  - id: coder
    instruction: "Fix this, and nothing else: {diagnosis}"
  - id: writer
    instruction: Note the fix in NOTES.md, then sum up the whole change.
    on_error: continue
