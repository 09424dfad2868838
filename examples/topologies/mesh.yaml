# Peers hand the work to each other until one of them finishes.
# orchestra-run --config examples/topologies/mesh.yaml
goal: Find one bug and fix it, with a test.
topology: mesh
max_routing_loops: 6
agents:
  - id: tester
    role: Writes failing tests, and confirms fixes
    instruction: Show a bug in a test and hand it to coder. Finish once the test passes.
  - id: coder
    role: Fixes code
    instruction: Make the test pass, then hand back to tester.
