#!/bin/sh
# A scripted reviewer, with no model: it waits, and fails a task until it was reworked often enough.
set -eu
cat >/dev/null
read -r _ seconds rejections _ <"$BENCH_SCRIPT/$RALPHTERM_TASK_ID"
[ "$seconds" = 0 ] || sleep "$seconds"

# Judging the work, not counting calls, gives a repeated review of the same work the same verdict.
rounds=0
while read -r _; do rounds=$((rounds + 1)); done <"work/part-$RALPHTERM_TASK_ID.txt"

if [ "$rounds" -gt "$rejections" ]; then
    echo "passed $RALPHTERM_TASK_ID" >>"$BENCH_SCRIPT/calls"
    echo REVIEW_PASS
else
    echo "The scripted reviewer wants another line."
    echo REVIEW_FAIL
fi
