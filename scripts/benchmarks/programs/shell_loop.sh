#!/bin/sh
# The least that a plan runner could do: shell_loop.sh IMPLEMENTER VALIDATION REVIEWER TASK...
# An empty REVIEWER means no review.
set -eu
implementer=$1 validation=$2 reviewer=$3
shift 3

for task; do
    export RALPHTERM_TASK_ID="$task"
    echo "$task" | "$implementer"
    sh -c "$validation"
    git add -A
    [ -z "$reviewer" ] || git diff --cached | "$reviewer"
    git status --porcelain
    git commit -qm t
done
