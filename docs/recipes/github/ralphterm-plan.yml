# Runs one plan, and continues it in a second job if it is held.
name: ralphterm plan

on:
  workflow_dispatch:
    inputs:
      plan:
        description: The plan's path
        type: string
        required: true
  workflow_call:
    inputs:
      plan:
        type: string
        required: true

permissions:
  contents: write

jobs:
  start:
    uses: ./.github/workflows/ralphterm-job.yml
    secrets: inherit
    with:
      plan: ${{ inputs.plan }}

  continue:
    needs: start
    if: needs.start.outputs.held == 'true'
    uses: ./.github/workflows/ralphterm-job.yml
    secrets: inherit
    with:
      plan: ${{ inputs.plan }}
      continues: true
      last: true
