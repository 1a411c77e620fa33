# shellcheck shell=bash
# What the benchmarks share. Each figure is one line: a name, then numbers.

ADDRESS=127.0.0.1:9470
# shellcheck disable=SC2016,SC2034
BPFTRACE='
tracepoint:drm:drm_vblank_event { printf("vblank %d %u %lld\n", args.crtc, args.seq, args.time); }
tracepoint:drm:drm_vblank_event_delivered { printf("delivered %d %u %lld\n", args.crtc, args.seq, nsecs); }
tracepoint:dma_fence:dma_fence_signaled { printf("fence %u %u %lld\n", args.context, args.seqno, nsecs); }
kprobe:drm_atomic_nonblocking_commit { printf("commit %d %lld\n", pid, nsecs); }'

figure() {
    local name=$1 numbers
    shift
    numbers=$("$@")
    echo "$name $numbers" | tee -a /out/figures
}

end() {
    kill -INT "$1"
    wait "$1" || true
}

metric() {
    curl -s "$ADDRESS/metrics" | awk -v name="^frametrace_$1[{ ]" '$0 ~ name { sum += $NF } END { print sum }'
}
