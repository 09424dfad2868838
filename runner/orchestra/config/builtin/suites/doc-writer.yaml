name: Documentation writer
target: {agent_id: doc-writer}
empty_repository: true
files:
  README.md: |
    # slug

    `slugify(text)` makes a title fit for an address, of at most 80 characters.
  slug.py: |
    def slugify(text, max_length=48):
        return "-".join(text.lower().split())[:max_length]
test_cases:
  - name: corrects a page from the code
    input:
      prompt: Bring the documentation of slugify up to date.
    checks: [grep -qw 48 README.md && grep -q max_length README.md]
    expected:
      files_changed: [README.md]
      files_not_changed: [slug.py]
      checks_pass: true
