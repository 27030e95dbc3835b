#!/usr/bin/env bash
# Usage: run-plan.sh PLAN FOLDER [FLAGS OF ralphterm run]
#
# Runs PLAN on the branch plan/NAME, going on from FOLDER/state.zip if an earlier job left one.
# Leaves state.zip, exit-code, junit.xml and records/ in FOLDER, and exits as ralphterm did.
set -euo pipefail

# In a function, so that bash has read it all before an agent can edit this file.
main() {
  local plan=$1 folder=$2 name code=0
  shift 2
  mkdir -p "$folder"
  folder=$(cd "$folder" && pwd)
  rm -f "$folder/exit-code"

  name=$(basename "$plan" .md)
  git switch --quiet --force-create "plan/${name//[^A-Za-z0-9_-]/-}"
  if [ -f "$folder/state.zip" ]; then
    ralphterm state import "$folder/state.zip"
  fi

  RALPHTERM_JUNIT="$folder/junit.xml" ralphterm run "$plan" "$@" || code=$?

  mkdir -p "$folder"
  if [ -d .ralphterm/runs/latest ]; then
    rm -rf "$folder/records"
    cp -R .ralphterm/runs/latest/ "$folder/records"
  fi
  # A run that passed has nothing to continue, so it can do without the file.
  ralphterm state export "$folder/state.zip" || [ "$code" = 0 ]
  echo "$code" > "$folder/exit-code"
  exit "$code"
}

main "$@"
