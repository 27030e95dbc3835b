#!/bin/sh
# A scripted implementer, with no model: it waits, adds a line to its task's file and prints what it is told to.
set -eu
cat >/dev/null
read -r seconds _ _ output_bytes <"$BENCH_SCRIPT/$RALPHTERM_TASK_ID"
[ "$seconds" = 0 ] || sleep "$seconds"

[ -d work ] || mkdir work
echo "Part $RALPHTERM_TASK_ID" >>"work/part-$RALPHTERM_TASK_ID.txt"

if [ "$output_bytes" != 0 ]; then
    # A line that the peers can parse, so that none of them is measured on its error path.
    text='A line of a long build log, which goes on for about as long as the lines of a compiler do.\n'
    yes '{"type":"assistant","message":{"content":[{"type":"text","text":"'"$text"'"}]}}' | head -c "$output_bytes"
    echo
fi
echo "implemented $RALPHTERM_TASK_ID" >>"$BENCH_SCRIPT/calls"
echo COMPLETED
