name: ACP conformance
description: Check an Agent Client Protocol agent or client with acp-harness.
branding:
  icon: check-circle
  color: green

inputs:
  command:
    description: The subject's command line. Without it, the configuration file must have one.
    default: ""
  subcommand:
    description: check, check-client, fuzz or fuzz-client.
    default: check
  options:
    description: Further options of the subcommand, quoted as in a shell.
    default: ""
  working-directory:
    description: The directory in which to run.
    default: "."
  python-version:
    description: The Python that runs acp-harness. The job's own Python is not changed.
    default: "3.13"
  artifact-name:
    description: The artifact for the reports and cassettes, unique within the run. Empty for none.
    default: acp-report

outputs:
  exit-code:
    description: 0 on success, 1 if the subject violated a rule, 2 if there is no verdict.
    value: ${{ steps.run.outputs.exit-code }}
  report-directory:
    description: The directory with report.json, junit.xml, index.html and the cassettes.
    value: ${{ steps.run.outputs.report-directory }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Install acp-harness
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv --clear "$RUNNER_TEMP/acp-harness"
        "$RUNNER_TEMP/acp-harness/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"

    - id: run
      name: Run acp-harness
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      # Inputs are passed as variables, so that no input is evaluated as shell code.
      env:
        ACP_ACTION_SUBCOMMAND: ${{ inputs.subcommand }}
        ACP_ACTION_OPTIONS: ${{ inputs.options }}
        ACP_ACTION_COMMAND: ${{ inputs.command }}
      run: |
        "$RUNNER_TEMP/acp-harness/bin/python" -P -m acp_conformance.cli.github_action

    - if: ${{ !cancelled() && inputs.artifact-name != '' && steps.run.outputs.report-directory != '' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.run.outputs.report-directory }}
