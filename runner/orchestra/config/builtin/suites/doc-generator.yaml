name: Documentation writer, by its other name
target: {agent_id: doc-generator}
empty_repository: true
files:
  wait.py: |
    def backoff(attempt, cap=45):
        if attempt < 1:
            raise ValueError("attempts count from 1")
        return min(cap, 2**attempt)
test_cases:
  - name: writes a first page, with defaults and errors
    input:
      prompt: Write a README.md for wait.py.
    checks: [grep -qw 45 README.md && grep -q ValueError README.md]
    expected:
      tools_called: [shell]
      files_not_changed: [wait.py]
      checks_pass: true
