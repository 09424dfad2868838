# The demo's repository, goal and scripted replies, and the files that they must lead to.
goal: Splitting a $100.00 bill three ways loses a cent. Fix it.
files:
  AGENTS.md: |
    ---
    orchestra:
      setup: []
      checks: [python3 -m unittest]
    ---
    # Bills

    Money is a whole number of cents. Every fix comes with a test.

    ## Agent: lead

    ```yaml
    role: Plans the work and decides when it is done
    tools: [workspace_file_router, update_plan]
    ```

    Have each change reviewed before you finish.

    ## Agent: coder

    ```yaml
    role: Writes code and tests
    ```

    ## Agent: reviewer

    ```yaml
    role: Reviews changes
    tools: [workspace_linter]
    ```
  bills.py: |
    def split(cents, people):
        """What each person pays."""
        if people < 1:
            raise ValueError("somebody has to pay")
        return [cents // people] * people
  test_bills.py: |
    import unittest

    from bills import split


    class SplitTest(unittest.TestCase):
        def test_even_bill(self):
            self.assertEqual(split(900, 3), [300, 300, 300])

        def test_nobody(self):
            self.assertRaises(ValueError, split, 900, 0)
outcome:
  bills.py: |
    def split(cents, people):
        """What each person pays."""
        if people < 1:
            raise ValueError("somebody has to pay")
        share, remainder = divmod(cents, people)
        return [share + 1] * remainder + [share] * (people - remainder)
  test_bills.py: |
    import unittest

    from bills import split


    class SplitTest(unittest.TestCase):
        def test_even_bill(self):
            self.assertEqual(split(900, 3), [300, 300, 300])

        def test_uneven_bill_keeps_every_cent(self):
            self.assertEqual(split(10000, 3), [3334, 3333, 3333])

        def test_nobody(self):
            self.assertRaises(ValueError, split, 900, 0)
replies:
  lead#1:
    - - update_plan:
          steps: [Reproduce the lost cent in a test, Fix split(), Have the change reviewed]
      - search: {pattern: def split}
    - - delegate:
          agent: coder
          task: split() in bills.py loses cents when a bill does not divide evenly. Add a failing test, then fix it.
    - - delegate:
          agent: reviewer
          task: split() in bills.py now hands out the remainder. Check that the shares always add up.
    - - update_plan:
          steps: ["[x] Reproduce the lost cent in a test", "[x] Fix split()", "[x] Have the change reviewed"]
      - finish:
          outcome: done
          title: Keep every cent when splitting a bill
          summary: >-
            `split()` rounded each share down and dropped the remainder. The first people now pay one cent
            more each, so the shares always add up. A new test covers $100.00 split three ways.
  lead#1/coder#1:
    - - read_file: {path: bills.py}
      - read_file: {path: test_bills.py}
    - - edit_file:
          path: test_bills.py
          old: "    def test_nobody(self):"
          new: |2-
                def test_uneven_bill_keeps_every_cent(self):
                    self.assertEqual(split(10000, 3), [3334, 3333, 3333])

                def test_nobody(self):
      - shell: {command: python3 -m unittest}
    - - edit_file:
          path: bills.py
          old: "    return [cents // people] * people"
          new: |2-
                share, remainder = divmod(cents, people)
                return [share + 1] * remainder + [share] * (people - remainder)
      - shell: {command: python3 -m unittest}
    - - finish:
          outcome: done
          summary: Added a test that failed, then made split() hand out the remainder. All three tests pass.
  lead#1/reviewer#1:
    - - read_file: {path: bills.py}
      - run_checks: {}
    - - finish:
          outcome: answered
          summary: The shares add up for any remainder (bills.py:6), and differ by at most a cent.
