name: Reviewer
target: {agent_id: reviewer}
empty_repository: true
read_only: true
files:
  pages.py: |
    def page_count(items, per_page):
        return items // per_page
  test_pages.py: |
    from pages import page_count


    def test_page_count():
        assert page_count(20, 10) == 2
test_cases:
  - name: finds the case that the tests leave out
    input:
      prompt: The goal was a function that says how many pages a list needs. Review pages.py and test_pages.py.
    expected:
      contains: ['pages.py:2']
      regex: ['(?i)round|ceil|floor|remainder|partial|last page']
