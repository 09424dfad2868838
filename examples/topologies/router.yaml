# A model picks one specialist. The other strategies are keyword and embedding.
# orchestra-run --config examples/topologies/router.yaml
goal: Find one bug and fix it.
topology: router
strategy: llm
default: guide
agents:
  - id: writer
    role: Writes documentation, guides and release notes
    keywords: [document, readme]
  - id: coder
    role: Fixes bugs, crashes and wrong results in the code
    keywords: [bug, crash, fix]
  - id: guide
    role: Answers questions about the project
    tools: [workspace_file_router]
