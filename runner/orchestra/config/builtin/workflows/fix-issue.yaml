name: Fix an issue
role: Reproduces a bug in a test, fixes its cause, and checks the fix
type: sequential
agents:
  - id: reproducer
    role: Turns the report into a failing test
    output_key: diagnosis
    instruction: |
      Write the smallest test that shows the reported problem, beside the project's other tests. Run it, and make
      sure that it fails for the reported reason and not for a mistake of its own. Do not fix the bug.

      Report the test's command, how it fails, and the cause as path:line. If you cannot make it happen, add no
      test, and say what you tried and what the report leaves out.
  - id: fixer
    role: Fixes the cause
    output_key: fix
    instruction: |
      Fix the cause, not only the reported case, with as small a change as does it. Confirm the diagnosis
      before you rely on it, and look for the same mistake nearby. The new test must pass as it was written, and
      so must the tests around it. If the problem was not reproduced and you cannot find it either, change nothing
      and say so.

      Diagnosis:
      {diagnosis}
  - id: verifier
    role: Checks the fix, and writes the summary
    instruction: |
      Read the diff against the original report, as somebody who doubts it. Try inputs next to the reported one,
      and run the tests. Mend what is wrong, and remove what the fix does not need.

      Your answer describes the pull request: the cause, the fix, how it was tested, and anything left undone.

      The fixer's account:
      {fix}
