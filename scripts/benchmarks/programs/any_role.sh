#!/bin/sh
# A scripted agent, with no model, that answers at once in whichever role it is given.
set -eu
cat >/dev/null
case $RALPHTERM_ROLE in
implementer)
    # A pipe keeps the call going until the benchmark closes it.
    [ -z "${BENCH_WAIT_ON-}" ] || cat "$BENCH_WAIT_ON"
    mkdir -p work
    [ -e work/payload.js ] || cp "$BENCH_PAYLOAD" work/payload.js
    echo "Call $$" >>"work/part-$RALPHTERM_TASK_ID.txt"
    echo COMPLETED
    ;;
reviewer) echo REVIEW_PASS ;;
planner) cat "$BENCH_PLAN" && printf '\nDraft %s.\n' $$ ;;
judge) echo GOAL_MET ;;
esac
