#!/bin/sh
# The scripted implementer for peers that start a program named `claude`. There is no model here either.
set -eu
if [ "${1-}" = --version ]; then
    echo "0.0.0 (scripted)"
    exit
fi

# The task's title is in a prompt that comes as an argument or on stdin.
case $* in
*"Write part "*) prompt=$* ;;
*) prompt=$(cat) ;;
esac
from_number=${prompt#*Write part }
export RALPHTERM_TASK_ID="${from_number%%[!0-9]*}"
"$BENCH_IMPLEMENTER" </dev/null

if [ -n "${BENCH_AGENT_COMMITS-}" ]; then
    git add work
    git commit -qm "Write part $RALPHTERM_TASK_ID"
fi
reply='<promise>COMPLETE</promise>'
echo '{"type":"assistant","message":{"content":[{"type":"text","text":"'$reply'"}]}}'
echo '{"type":"result","result":"'$reply'"}'
