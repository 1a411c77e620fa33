# shellcheck shell=bash
# Measures frametrace on a desktop, beside trace-cmd, bpftrace and perf. It follows figures.sh.

WINDOW=15

kilobytes_resident() {
    awk '/^Rss:/ { print $2 }' "/proc/$1/smaps_rollup"
}

# The ring's pages are mapped twice in a row.
ring_kilobytes_mapped() {
    awk '/bpf-map/ { ring = 1 } ring && /^Rss:/ { if ($2 > most) most = $2; ring = 0 } END { print most }' \
        "/proc/$1/smaps"
}

# What a process's descendants do not share with it.
helpers_kilobytes() {
    local child sum=0
    for child in $(pgrep -P "$1"); do
        sum=$((sum + $(awk '/^Private_(Clean|Dirty):/ { sum += $2 } END { print sum + 0 }' "/proc/$child/smaps_rollup")))
        sum=$((sum + $(helpers_kilobytes "$child")))
    done
    echo "$sum"
}

map_bytes() {
    bpftool --json map | jq 'map(.bytes_memlock) | add'
}

wake_ups() {
    cat "/proc/$1"/task/*/status | awk '/^voluntary_ctxt_switches/ { sum += $2 } END { print sum }'
}

# growth NAME COMMAND...: how much the command's number rises in 1,000 seconds, judged by one window.
growth() {
    local name=$1 before
    shift
    before=$("$@")
    figure "$name-busy" meter busy "$WINDOW"
    figure "$name-growth" echo $((($("$@") - before) * 1000 / WINDOW))
}

# Job control lets background commands take SIGINT.
set -m
cd /tmp || exit
start_sway
client --name app until=/tmp/idle &
# The guest is still busy for some seconds after it boots.
sleep 30
figure untraced-busy meter busy "$WINDOW"
figure untraced-socket meter socket

trace-cmd record -e drm -e dma_fence -e sched:sched_switch >/out/trace-cmd.log 2>&1 &
wait_until test -e trace.dat.cpu0
sleep 1
figure trace-cmd-busy meter busy "$WINDOW"
end $!
# The events alone, without the symbols and formats before them. They are compressed only at the end.
read -r finished written < <(awk -F '[ (]+' '/bytes in size/ { print $2, $6 }' /out/trace-cmd.log)
figure trace-cmd-growth echo $((written * 1000 / (WINDOW + 1)))
figure trace-cmd-finished echo $((finished * 1000 / (WINDOW + 1)))

figure bpftrace-start meter start 'vblank 0' -- bpftrace -B line -e "$BPFTRACE"
bpftrace -e "$BPFTRACE" >bpftrace.txt &
wait_until grep -qs vblank bpftrace.txt
figure bpftrace-busy meter busy "$WINDOW"
end $!

perf record -a -g -o perf.data 2>/out/perf.log &
wait_until test -s perf.data
sleep 2
figure perf-busy meter busy "$WINDOW"
end $!

set +m
figure frametrace-start meter start tracing -- frametrace capture
cd /out || exit
start_capture steady
sleep 2
growth capture stat -c %s steady.ftr
# With the reader stopped, what is left is the probes.
kill -STOP "$CAPTURE_PID"
# Writing back what the other tools left would otherwise fall in this window.
sync
figure probes-busy meter busy "$WINDOW"
kill -CONT "$CAPTURE_PID"
stop_capture

sleep 2
figure untraced-again-busy meter busy "$WINDOW"

# measure_agent NAME FLAG...
measure_agent() {
    frametrace agent --recordings /tmp/recordings "${@:2}" 2>"$1.log" &
    agent=$!
    # Past the time that the flight recorder holds.
    sleep 20
    meter busy "$WINDOW" --scrape "$ADDRESS" >/dev/null
    figure "$1-busy" meter busy "$WINDOW" --scrape "$ADDRESS"
}

mkdir -m 777 /tmp/recordings
measure_agent stackless --no-stacks
end "$agent"
measure_agent agent
figure agent-socket meter socket
figure agent-resident kilobytes_resident "$agent"
figure agent-ring ring_kilobytes_mapped "$agent"
figure agent-maps map_bytes
touch /tmp/idle
sleep 8
growth idle wake_ups "$agent"

stutter=()
for _ in {1..600}; do stutter+=(frames=3 spin=2); done
client --name stutter frames=60 "${stutter[@]}" frames=300
figure stutter-hitches metric hitches_total
figure stutter-lost metric lost_events_total
figure stutter-resident kilobytes_resident "$agent"
figure stutter-ring ring_kilobytes_mapped "$agent"
figure stutter-helpers helpers_kilobytes "$agent"

before_us=${EPOCHREALTIME/./}
frametrace why --since 1h >why.txt
figure why-us echo $((${EPOCHREALTIME/./} - before_us))
grep -q 'ROOT CAUSES' why.txt

seq 5000 | xargs -P 8 -I{} client --name window frames=4
client --name stutter frames=60 faults=10:spin frames=120
figure burst-resident kilobytes_resident "$agent"
figure burst-ring ring_kilobytes_mapped "$agent"
figure burst-helpers helpers_kilobytes "$agent"
# The flight recorder holds the windows for 30 s. These hitches keep the resolver from ending meanwhile.
for _ in {1..8}; do client --name stutter frames=150 spin=2 frames=150; done
figure windows-resident kilobytes_resident "$agent"
figure windows-ring ring_kilobytes_mapped "$agent"
figure windows-helpers helpers_kilobytes "$agent"
end "$agent"
