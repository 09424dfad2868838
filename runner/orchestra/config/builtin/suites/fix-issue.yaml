name: Fix an issue
target: {workflow_id: fix-issue}
empty_repository: true
files:
  years.py: |
    def is_leap(year):
        return year % 4 == 0
  test_years.py: |
    import unittest

    from years import is_leap


    class Years(unittest.TestCase):
        def test_every_fourth_year_is_leap(self):
            self.assertEqual([is_leap(2023), is_leap(2024)], [False, True])
test_cases:
  - name: fixes the cause, and adds a test
    input:
      prompt: is_leap(1900) is True, but 1900 had no 29 February.
    checks:
      - python3 -m unittest
      - python3 -c "import calendar, years; assert all(years.is_leap(n) == calendar.isleap(n) for n in range(3000))"
    expected:
      files_changed: [years.py, 'test*.py']
      checks_pass: true
