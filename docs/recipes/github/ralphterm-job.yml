# One job on a fresh clone. ralphterm-plan.yml calls it.
name: ralphterm job

on:
  workflow_call:
    inputs:
      plan:
        type: string
        required: true
      continues:
        description: Go on from the state that an earlier job of this workflow run kept.
        type: boolean
        default: false
      last:
        description: No job follows, so a hold is a failure.
        type: boolean
        default: false
    outputs:
      held:
        value: ${{ jobs.run.outputs.held }}

jobs:
  run:
    runs-on: ubuntu-24.04
    timeout-minutes: 350
    permissions:
      contents: write
    outputs:
      held: ${{ steps.run.outputs.held }}
    env:
      PLAN: ${{ inputs.plan }}
    steps:
      - uses: actions/checkout@v5
        with:
          # The agents get no token that can push.
          persist-credentials: false

      - name: Install
        env:
          SOURCE: ${{ vars.RALPHTERM_SOURCE }}
        run: |
          pipx install "${SOURCE:?Set the variable RALPHTERM_SOURCE to a path or git+URL of ralphterm}"
          npm install --global @anthropic-ai/claude-code @openai/codex
          # Without this, Codex's sandbox cannot start on Ubuntu 24.04.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          # Install what your validation commands need here.

      - name: Name the artifact
        id: artifact
        run: |
          name=$(basename "$PLAN" .md)
          echo "name=ralphterm-${name//[^A-Za-z0-9_-]/-}" >> "$GITHUB_OUTPUT"

      - if: inputs.continues
        uses: actions/download-artifact@v8
        with:
          name: ${{ steps.artifact.outputs.name }}
          path: ${{ runner.temp }}/ralphterm

      - name: Run the plan
        id: run
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          CODEX_API_KEY: ${{ secrets.CODEX_API_KEY }}
          LAST: ${{ inputs.last }}
        run: |
          code=0
          # The budget ends the run in good order before the job's own limit does.
          bash .ci/run-plan.sh "$PLAN" "$RUNNER_TEMP/ralphterm" --max-time 5h || code=$?
          if [ "$code" = 3 ] && [ "$LAST" != true ]; then
            echo "held=true" >> "$GITHUB_OUTPUT"
          else
            exit "$code"
          fi

      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: ${{ steps.artifact.outputs.name }}
          path: ${{ runner.temp }}/ralphterm
          overwrite: true

      - name: Push the branch
        if: steps.run.outputs.held != 'true'
        env:
          GH_TOKEN: ${{ github.token }}
        run: git -c credential.helper='!gh auth git-credential' push origin HEAD
