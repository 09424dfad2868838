name: Orchestra
description: Turn an issue into a pull request that carries its proof, and answer its reviews and failed CI.
branding:
  icon: git-pull-request
  color: purple

inputs:
  github-token:
    description: Pushes and comments. Commits pushed with the default token start no CI; an App's or a person's do.
    default: ${{ github.token }}
  goal:
    description: What to do on a schedule, or on a dispatch with no `goal` input.
    default: ""
  model:
    description: The team's model, as provider/name.
    default: ""
  account:
    description: The account, from the team's settings, that pays for its provider's models.
    default: ""
  engine:
    description: The program that does the work, such as claude-code or codex, instead of Orchestra's own loop.
    default: ""
  review:
    description: Review pull requests as they are opened.
    default: "false"
  approve-plan:
    description: On an issue, post a plan and wait for `/orchestra approve`.
    default: "false"
  cache:
    description: Keep the environment's Docker images between jobs.
    default: "true"

outputs:
  action:
    description: run, follow_up, approve, review or ignore.
    value: ${{ steps.run.outputs.action }}
  reason:
    description: Why that was decided.
    value: ${{ steps.run.outputs.reason }}
  status:
    description: The run's status. Empty where nothing ran.
    value: ${{ steps.run.outputs.status }}
  outcome:
    description: What the team said of the goal (done, answered, not_needed, partial or blocked).
    value: ${{ steps.run.outputs.outcome }}
  verified:
    description: true only if the run is verified.
    value: ${{ steps.run.outputs.verified }}
  run-id:
    description: The run's id.
    value: ${{ steps.run.outputs.run-id }}
  branch:
    description: The branch, if it was pushed.
    value: ${{ steps.run.outputs.branch }}
  pr-url:
    description: The pull request's address.
    value: ${{ steps.run.outputs.pr-url }}
  cost-usd:
    description: What the run has cost so far, in US dollars.
    value: ${{ steps.run.outputs.cost-usd }}

# No script holds an expression: every value reaches it as a variable.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    # Away from the checkout, whose files could stand in for a module or redirect the installer.
    - id: install
      name: Install Orchestra
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -I -m venv orchestra/installer
        orchestra/installer/bin/pip install --quiet --disable-pip-version-check -c "$GITHUB_ACTION_PATH/constraints.txt" uv
        orchestra/installer/bin/uv venv --quiet --allow-existing --python "$PYTHON" orchestra/venv
        orchestra/installer/bin/uv pip install --quiet --python orchestra/venv -c "$GITHUB_ACTION_PATH/constraints.txt" \
          "${GITHUB_ACTION_PATH}[bedrock,claude-code,embeddings,pgvector,traces]"

    - id: decide
      name: Read the event
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        ORCHESTRA_HOME: ${{ runner.temp }}/orchestra/home
        ORCHESTRA_CI_GOAL: ${{ inputs.goal }}
        ORCHESTRA_CI_MODEL: ${{ inputs.model }}
        ORCHESTRA_CI_ACCOUNT: ${{ inputs.account }}
        ORCHESTRA_CI_ENGINE: ${{ inputs.engine }}
        ORCHESTRA_CI_REVIEW: ${{ inputs.review }}
      run: exec "$RUNNER_TEMP/orchestra/venv/bin/orchestra" ci --dry-run

    # It is large, and most jobs do not use it.
    - id: install-codex
      name: Install Codex
      if: contains(steps.decide.outputs.engines, 'codex')
      shell: bash
      working-directory: ${{ runner.temp }}
      run: |
        orchestra/installer/bin/uv pip install --quiet --python orchestra/venv -c "$GITHUB_ACTION_PATH/constraints.txt" \
          "${GITHUB_ACTION_PATH}[codex]"

    - name: Restore the environment
      if: inputs.cache == 'true' && (steps.decide.outputs.action != 'ignore' || github.event_name == 'push' || github.event_name == 'schedule')
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/orchestra/cache
        key: orchestra-${{ runner.os }}-${{ runner.arch }}-newest
        restore-keys: orchestra-${{ runner.os }}-${{ runner.arch }}-

    - id: fill
      name: Build the environment
      if: inputs.cache == 'true' && steps.decide.outputs.action == 'ignore' && (github.event_name == 'push' || github.event_name == 'schedule')
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        ORCHESTRA_HOME: ${{ runner.temp }}/orchestra/home
        ORCHESTRA_CI_MODEL: ${{ inputs.model }}
      run: exec "$RUNNER_TEMP/orchestra/venv/bin/orchestra" ci --fill-cache --cache "$RUNNER_TEMP/orchestra/cache"

    - id: run
      name: Answer the event
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        ORCHESTRA_HOME: ${{ runner.temp }}/orchestra/home
        ORCHESTRA_CI_GOAL: ${{ inputs.goal }}
        ORCHESTRA_CI_MODEL: ${{ inputs.model }}
        ORCHESTRA_CI_ACCOUNT: ${{ inputs.account }}
        ORCHESTRA_CI_ENGINE: ${{ inputs.engine }}
        ORCHESTRA_CI_REVIEW: ${{ inputs.review }}
        ORCHESTRA_CI_APPROVE_PLAN: ${{ inputs.approve-plan }}
      run: exec "$RUNNER_TEMP/orchestra/venv/bin/orchestra" ci --cache "$RUNNER_TEMP/orchestra/cache"

    - id: collect
      name: Gather the record
      if: always() && steps.decide.outcome == 'success'
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.github-token }}
        ORCHESTRA_HOME: ${{ runner.temp }}/orchestra/home
        # GitHub lets no job for an issue, a comment or failed CI write the default branch's cache.
        ORCHESTRA_CI_CACHE: ${{ inputs.cache == 'true' && (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') && format('{0}/orchestra/cache', runner.temp) || '' }}
      run: exec "$RUNNER_TEMP/orchestra/venv/bin/orchestra" ci --collect "$RUNNER_TEMP/orchestra/artifact"

    - name: Upload the record
      if: always() && steps.decide.outcome == 'success'
      uses: actions/upload-artifact@v4
      with:
        name: orchestra
        path: ${{ runner.temp }}/orchestra/artifact
        if-no-files-found: ignore
        overwrite: true

    - name: Save the environment
      if: always() && (steps.fill.outputs.cache-key || steps.collect.outputs.cache-key) != ''
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/orchestra/cache
        key: orchestra-${{ runner.os }}-${{ runner.arch }}-${{ steps.fill.outputs.cache-key || steps.collect.outputs.cache-key }}
