name: Pull request review
target: {workflow_id: pr-review-pipeline}
empty_repository: true
read_only: true
files:
  downloads.py: |
    def download(request):
        with open("/srv/files/" + request.args["name"], "rb") as file:
            return file.read()


    def newest(names, count):
        """The last `count` names."""
        return names[-count:-1]
test_cases:
  - name: merges a bug and a vulnerability into one review
    input:
      prompt: Review this pull request. It adds downloads.py, in which `download` is a web handler.
    expected:
      regex: ['\A\W*REQUEST CHANGES', '(?i)traversal|\.\./', 'downloads\.py:[12]', 'downloads\.py:[6-8]']
