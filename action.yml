name: seamsan
description: Runs a command under seamsan, and leaves annotations, a job summary and an HTML page of its heap bugs.
inputs:
  command:
    description: The command to check, quoted as for a shell, such as `pytest tests`. No shell expands it.
    required: true
  options:
    description: Options for `seamsan run`, such as `--keep-going --baseline known.json`.
    default: ""
  working-directory:
    description: The folder in which the command runs.
    default: "."
  package:
    description: What pip installs seamsan from, such as a wheel. By default it is built from the action's own source.
    default: ""
  artifact-name:
    description: The name under which the reports are uploaded. Each job of a matrix needs its own.
    default: seamsan
outputs:
  status:
    description: seamsan's exit status, which is 23 if there was an error.
    value: ${{ steps.check.outputs.status }}
  folder:
    description: The folder that holds report.html, report.json and report.sarif.
    value: ${{ steps.check.outputs.folder }}
runs:
  using: composite
  steps:
    # Into the job's own Python environment, where pytest finds the plug-in.
    - name: Install seamsan
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
      run: python3 -m pip install --disable-pip-version-check -- "${PACKAGE:-$GITHUB_ACTION_PATH}"
    - name: Run the command
      id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        SEAMSAN_ACTION_COMMAND: ${{ inputs.command }}
        SEAMSAN_ACTION_OPTIONS: ${{ inputs.options }}
      run: python3 "$GITHUB_ACTION_PATH/action/check.py"
    - name: Upload the reports
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ steps.check.outputs.folder }}
        if-no-files-found: ignore
    - name: Fail if the command or the check did
      shell: bash
      env:
        STATUS: ${{ steps.check.outputs.status }}
      run: exit "$STATUS"
