name: Test generator
target: {agent_id: test-generator}
empty_repository: true
files:
  shipping.py: |
    def shipping(total):
        """Orders of 50 or more ship free, and others cost 5."""
        return 0 if total >= 50 else 5
test_cases:
  - name: writes tests that catch a moved boundary
    input:
      prompt: Test shipping.py with unittest, in test_shipping.py.
    checks:
      - python3 -m unittest
      # The same tests must fail on a copy that has the bug.
      - >-
        copy=$(mktemp -d) && cp test_shipping.py "$copy" && sed 's/>= 50/> 50/' shipping.py > "$copy/shipping.py"
        && cd "$copy" && ! python3 -E -m unittest 2> /dev/null
    expected:
      tools_called: [shell]
      files_not_changed: [shipping.py]
      checks_pass: true
