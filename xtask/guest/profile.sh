# shellcheck shell=bash
# Says where the agent's instructions go: cargo xtask lab --gpu xtask/guest/profile.sh
# A guest's nanosecond is an instruction, so the kernel's timing of each probe counts them.

SECONDS_MEASURED=3

probe_totals() {
    bpftool --json prog | jq 'map({key: "\(.name) \(.id)", value: [.run_cnt // 0, .run_time_ns // 0]}) | from_entries'
}

own_instructions() {
    cat "/proc/$agent"/task/*/schedstat | awk '{ sum += $1 } END { print sum }'
}

# profile TITLE
profile() {
    local before own_before
    sleep 1.5
    before=$(probe_totals)
    own_before=$(own_instructions)
    sleep $SECONDS_MEASURED
    printf '\n%s: %d instructions a second in the agent itself\n' "$1" \
        $((($(own_instructions) - own_before) / SECONDS_MEASURED))
    printf '%-20s %12s %10s %14s\n' probe 'runs a second' 'each' 'a second'
    probe_totals | jq -r --argjson before "$before" --argjson seconds $SECONDS_MEASURED '
        to_entries[] | [.value[0] - $before[.key][0], .value[1] - $before[.key][1]] as [$runs, $ns]
        | select($runs > 0) | "\(.key) \($runs / $seconds) \($ns / $runs) \($ns / $seconds)"' |
        sort -rn -k 5 | awk '{ printf "%-20s %12d %10d %14d\n", $1, $3, $4, $5 }'
}

start_sway
sleep 5
perf record -q -a -g -F 1000 -o /tmp/start.data -- meter start tracing -- frametrace capture >/dev/null
echo 'Start-up, in millions of instructions'
perf report -i /tmp/start.data --children -g none --sort sym 2>/dev/null | awk '
    /Event count/ { total = $NF }
    $4 ~ /^(bpf_prog_load|do_check_common|perf_kprobe_init|bpf_tracing_prog_attach)$/ {
        printf "%-24s %6d\n", $4, $1 * total / 1e8
    }'

sysctl -q kernel.bpf_stats_enabled=1
frametrace agent 2>agent.log &
agent=$!
wait_until grep -q serving agent.log

# The verifier takes most of the start, in step with these.
echo 'Instructions verified'
awk '/^prog_id/ { id = $2 } /^verified_insns/ && $2 > 4000 { print id, $2 }' "/proc/$agent"/fdinfo/* | sort -u |
    while read -r id count; do
        printf '%-20s %12d\n' "$(bpftool --json prog show id "$id" | jq -r .name)" "$count"
    done | sort -rn -k 2

client --name app frames=400 &
profile Desktop
wait $!

storm crowd 100 6200 >/dev/null &
crowd=$!
client --name app frames=400 &
profile 'Desktop beside a crowd'
wait $!
kill $crowd

client --name game --free-running rate=240 job-ms=0.05 passes=42 frames=2000 &
sleep 1.5
profile Game
wait $!
