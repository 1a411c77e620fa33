# shellcheck shell=bash
# One function for each recording on the imitation driver. The guest's script names those to run.

PARAMETERS=/sys/module/labdisplay/parameters
KINDS=spin,sleep,starve,implicit
# Animations with rests between them, and no fault.
CLEAN=(frames=90 pause=300 frames=20 pause=1200 frames=20 pause=150 frames=1 pause=2500 frames=20
    pause=600 frames=20 pause=900 frames=20)

# begin NAME [SWITCH=VALUE...]
begin() {
    name=$1
    shift
    imitate "$@"
    # After the display, so that that is card0.
    modprobe vgem
    start_capture "$name"
}

# play STEP...: the truth of the current recording.
play() {
    flipper --truth "$name.json" "$@" frames=20
}

clean_then_faults() {
    flipper --truth "$name-clean.json" "$@" "${CLEAN[@]}"
    play "$@" frames=20 "faults=32:$KINDS"
    stop_capture
}

consult_doctor() {
    flipper "$@" until=/tmp/diagnosed &
    frametrace doctor --duration 500ms --no-stacks --no-clients >"$name-doctor.txt"
    touch /tmp/diagnosed
    wait $!
    rm /tmp/diagnosed
}

# Faults of $1 to $1 + 4 refreshes, far enough apart for a pace off the grid to show.
spaced_faults() {
    local kinds=(spin sleep starve implicit) index
    for index in $(seq 0 31); do
        echo frames=14 "${kinds[index % 4]}=$(($1 + index % 5))"
    done
}

# off_grid FPS LEAST_FAULT FLAG...
off_grid() {
    local fps=$1 faults
    read -ra faults <<<"$(spaced_faults "$2" | xargs)"
    shift 2
    flipper --truth "$name-clean.json" "$@" "rate=$fps" "${CLEAN[@]}"
    play "$@" "rate=$fps" frames=20 "${faults[@]}"
    stop_capture
}

no_vblank() {
    begin no_vblank no_vblank=1
    clean_then_faults
    consult_doctor
}

no_vblank_weston() {
    imitate no_vblank=1
    start_weston
    start_capture no_vblank_weston
    client --truth no_vblank_weston-clean.json "${CLEAN[@]}"
    client --truth no_vblank_weston.json frames=30 faults=36:spin,sleep,worker frames=20
    stop_capture
    stop_compositor
}

dead_vblank() {
    begin dead_vblank dead_vblank=1
    play rate=60 frames=60 pause=1000 frames=20 faults=4:sleep
    stop_capture
    consult_doctor rate=60
}

dsb() {
    begin dsb dsb=1
    clean_then_faults
}

event_first() {
    begin event_first event_first=1
    clean_then_faults
}

event_last() {
    begin event_last
    clean_then_faults
}

inlined() {
    begin inlined inlined=1
    clean_then_faults --legacy
}

# The flipper outranks the hog, which so starves only the kernel's worker.
slow_commits() {
    begin slow_commits
    chrt --fifo 10 flipper --truth "$name.json" frames=20 faults=32:driver,starve \
        nap=13 frames=20 faults=32:driver,starve frames=20
    stop_capture
}

# A few frames just make it. Then the latch point moves, and frames as slow as those miss.
latch() {
    local slow=()
    begin latch latch_us=300
    RANDOM=1
    for _ in $(seq 32); do
        slow+=("frames=$((7 + RANDOM % 6))" nap=13.5-15 frames=1 nap=0)
    done
    play frames=20 nap=15.6 frames=5 nap=0 until=/tmp/raised "${slow[@]}" &
    sleep 4
    echo 3500 >$PARAMETERS/latch_us
    touch /tmp/raised
    wait $!
    stop_capture
}

seamless() {
    begin seamless seamless=1
    flipper --truth "$name-clean.json" frames=40 mode=120 frames=60 mode=48 frames=40 mode=60 frames=40
    play --refresh-hz 120 frames=20 mode=60 frames=20 "faults=16:$KINDS" frames=20 \
        mode=120 frames=20 "faults=16:$KINDS"
    stop_capture
}

wake() {
    begin wake wake_us=45000
    clean_then_faults
}

# The helper dozes sooner once it has timed some rests, and then does so within a fault.
self_refresh() {
    local rests
    begin self_refresh self_refresh=1 wake_us=35000
    read -ra rests <<<"$(for _ in $(seq 10); do echo frames=10 pause=1000; done | xargs)"
    flipper --truth "$name-clean.json" "${rests[@]}" "${CLEAN[@]}"
    play frames=20 "faults=24:$KINDS" frames=20 sleep=12 frames=20 sleep=13 frames=20 sleep=20 \
        frames=20 spin=12 frames=20 sleep=30 frames=20 sleep=14 frames=20 sleep=11 frames=20 sleep=16
    stop_capture
}

vrr() {
    begin vrr vrr=48
    off_grid 90 2 --vrr --refresh-hz 144
}

vrr_below_floor() {
    begin vrr_below_floor vrr=48
    off_grid 40 5 --vrr --refresh-hz 144
}

tearing() {
    begin tearing tearing=1
    off_grid 100 1 --tear
}
