# shellcheck shell=bash
# Measures frametrace and its peers under a game, beside a crowd, and on a busy server. It follows figures.sh.

switches() {
    awk '/^ctxt/ { print $2 }' /proc/stat
}

# busy NAME SECONDS: instructions and context switches a second.
busy() {
    local before
    before=$(switches)
    figure "$1-busy" meter busy "$2"
    figure "$1-switches" echo $((($(switches) - before) / $2))
}

# play NAME: 240 frames a second, each of 42 GPU jobs.
play() {
    client --name game --free-running --truth "/out/$1.json" rate=240 job-ms=0.05 passes=42 frames=3360 &
    local game=$!
    sleep 3
    # Long enough for the hooks that rest to return once.
    busy "$1" 10
    wait $game
}

# work NAME: one app at 60 Hz, beside threads that switch 10,000 times a second.
work() {
    storm crowd 100 6200 >/dev/null &
    local crowd=$!
    client --name app frames=300 &
    local app=$!
    sleep 1.5
    busy "desk-$1" 3
    kill $crowd
    wait $app
}

# Job control lets background commands take SIGINT.
set -m
cd /tmp || exit
start_sway
# The guest is still busy for some seconds after it boots.
sleep 10
play untraced
work untraced

trace-cmd record -b 16384 -e drm -e dma_fence -e gpu_scheduler -e sched:sched_switch >/out/trace-cmd.log 2>&1 &
peer=$!
wait_until test -e trace.dat.cpu0
play trace-cmd
work trace-cmd
# Compressing its file would take longer than all the rest.
kill -KILL -- "-$peer"
trace-cmd reset
rm -f trace.dat*

perf record -a -g -o perf.data 2>/out/perf.log &
peer=$!
wait_until test -s perf.data
play perf
kill -KILL $peer
rm perf.data

bpftrace -e "$BPFTRACE" >bpftrace.txt &
peer=$!
wait_until grep -qs Attach bpftrace.txt
sleep 2
play bpftrace
end $peer

mkdir -m 777 recordings
frametrace agent --recordings recordings 2>/out/agent.log &
peer=$!
wait_until grep -q serving /out/agent.log
play agent
sleep 2
figure game-lost metric lost_events_total
figure game-frames metric process_rendered_frames_total
work agent
# A late frame brings the hooks on interrupts back for a minute.
client --name game --free-running rate=240 job-ms=0.05 passes=42 frames=960 spin=3 frames=10
play agent-after-hitch

# Long enough for the screen to count as still.
sleep 36
storm server &
server=$!
sleep 0.5
busy server-agent 3
end $peer
sleep 0.5
busy server-untraced 3
kill $server
