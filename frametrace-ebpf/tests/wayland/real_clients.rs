//! Habits of real clients: requests that share a shape, FIFO queues and crowded tables.

use frametrace_ebpf::record::{self, Record, attach};
use frametrace_ebpf::wayland::Direction;

use super::{BUFFER, CALLBACK, DEVICE, SURFACE, Trace, bare_frame, frame, message};

const SUBCOMPOSITOR: u32 = 4;
const LINK: u32 = 20;
const CHILD: u32 = 21;
const PARAMS: u32 = 30;
const POOL: u32 = 31;

fn commit(surface: u32) -> Vec<u8> {
    message(surface, 6, &[])
}

fn destroy(object: u32) -> Vec<u8> {
    message(object, 0, &[])
}

fn get_subsurface() -> Vec<u8> {
    message(SUBCOMPOSITOR, 1, &[LINK, CHILD, SURFACE])
}

fn show(buffer: u32) -> Vec<u8> {
    let (attach, damage) = (
        message(SURFACE, 1, &[buffer, 0, 0]),
        message(SURFACE, 9, &[0, 0, 9, 9]),
    );
    [attach, damage, commit(SURFACE)].concat()
}

fn create_dma_buf(id: u32) -> Vec<u8> {
    let plane = message(PARAMS, 1, &[0, 0, 256, 0, 0]);
    [plane, message(PARAMS, 3, &[id, 64, 64, 0, 0])].concat()
}

fn create_shared_memory(id: u32) -> Vec<u8> {
    message(POOL, 0, &[id, 0, 64, 64, 256, 0])
}

impl Trace {
    fn modes(&self) -> Vec<u32> {
        let records = self.records::<record::Subsurface>();
        assert!(records.iter().all(|it| it.surface == CHILD));
        assert!(records.iter().all(|it| it.parent == SURFACE));
        records.iter().map(|it| it.synchronized).collect()
    }

    fn committed(&self) -> Vec<u32> {
        self.socket.commits.iter().map(|it| it.surface).collect()
    }

    fn fences_of(&mut self, buffer: u32) -> u64 {
        self.socket.later_ns += 16_000_000;
        self.requests(&[show(buffer)]);
        self.socket.commits.last().unwrap().fences
    }
}

#[test]
fn a_keyboard_grab_does_not_make_its_window_a_subsurface() {
    let (manager, inhibitor, seat) = (7, 40, 8);
    let inhibit_shortcuts = message(manager, 1, &[inhibitor, SURFACE, seat]);
    let mut trace = Trace::new();
    trace.requests(&[frame(), inhibit_shortcuts, frame(), destroy(inhibitor)]);
    assert_eq!(trace.socket.records, []);
    assert_eq!(trace.committed(), [SURFACE; 2]);
}

#[test]
fn a_subsurface_counts_from_its_parents_first_commit_until_it_is_destroyed() {
    let mut trace = Trace::new();
    trace.requests(&[get_subsurface(), bare_frame(CHILD)]);
    assert_eq!(trace.modes(), []);
    assert_eq!(trace.requests(&[frame(), frame()]).modes(), [1]);
    assert_eq!(trace.requests(&[destroy(LINK)]).modes(), [1, 0]);

    let mut trace = Trace::new();
    trace.requests(&[get_subsurface(), message(LINK, 5, &[]), frame()]);
    assert_eq!(trace.modes(), [0]);
}

#[test]
fn a_root_surface_that_is_never_damaged_still_posts_its_video() {
    let mut trace = Trace::new();
    trace.requests(&[get_subsurface(), bare_frame(CHILD), commit(SURFACE)]);
    assert_eq!(trace.committed(), [CHILD, SURFACE]);
    assert_eq!(trace.socket.commits[1].attach, attach::NOTHING);
    assert_eq!(trace.modes(), [1]);
}

#[test]
fn a_bare_commit_does_not_confirm_an_unnamed_socket() {
    let mut trace = Trace::new();
    trace.connection.confirmed = 0;
    assert_eq!(trace.requests(&[commit(SURFACE)]).committed(), []);
    assert_eq!(trace.requests(&[frame()]).committed(), [SURFACE]);
}

#[test]
fn restacking_does_not_turn_a_subsurface_into_a_surface() {
    let (place_below, set_desync, set_position) = (
        message(LINK, 3, &[SURFACE]),
        message(LINK, 5, &[]),
        message(LINK, 1, &[SURFACE, 90]),
    );
    let mut trace = Trace::new();
    trace.requests(&[bare_frame(CHILD), bare_frame(SURFACE), get_subsurface()]);
    trace.requests(&[place_below, set_desync, set_position, bare_frame(SURFACE)]);
    assert_eq!(trace.modes(), [1, 0]);
    assert_eq!(trace.socket.commits[2].feedback, 0);
}

#[test]
fn a_cursor_set_before_any_motion_makes_no_frames_and_a_drag_hides_no_window() {
    let (cursor, data_device, toplevel, serial) = (50, 51, 52, 700);
    let mut trace = Trace::new();
    trace.events(&[
        message(DEVICE, 0, &[serial, SURFACE, 2560, 2560]),
        message(DEVICE + 1, 0, &[serial, SURFACE, 2560, 2560]),
        message(toplevel, 0, &[640, 480, 4, 4]),
    ]);
    trace.requests(&[
        frame(),
        message(DEVICE, 0, &[serial, cursor, 1, 1]),
        bare_frame(cursor),
        message(data_device, 0, &[serial, SURFACE, 0, serial]),
        frame(),
    ]);
    assert_eq!(trace.committed(), [SURFACE; 2]);
}

#[test]
fn a_pointer_lock_or_a_single_pixel_buffer_takes_no_dma_buf() {
    let lock_pointer = message(8, 1, &[40, SURFACE, DEVICE, 0, 2]);
    let single_pixel = message(9, 1, &[41, 0, 0, 0, u32::MAX]);
    let mut trace = Trace::new();
    trace.socket.dma_bufs.push(77);
    trace.requests(&[lock_pointer, single_pixel, create_dma_buf(BUFFER)]);
    assert_eq!(trace.fences_of(BUFFER), 77);
}

#[test]
fn binding_a_global_makes_no_buffer() {
    let name = [b"wl_s", b"hm\0\0"].map(|word| u32::from_ne_bytes(*word));
    let bind = |global| message(2, 0, &[global, 7, name[0], name[1], 1, 60]);
    let mut trace = Trace::new();
    trace.socket.dma_bufs.push(77);
    trace.requests(&[create_dma_buf(BUFFER), bind(BUFFER), bind(SURFACE)]);
    assert_eq!(trace.fences_of(BUFFER), 77);
}

#[test]
fn a_socket_that_is_only_named_like_a_display_is_given_up_in_silence() {
    let mut trace = Trace::new();
    trace.requests(&[b"\"EventStream\"\n".to_vec()]);
    for _ in 0..7 {
        assert!(!trace.connection.is_foreign());
        trace.write(Direction::Events, b"{\"WindowFocusChanged\":{\"id\":4}}\n");
    }
    assert!(trace.connection.is_foreign());
    assert_eq!(trace.socket.records, []);
    assert_eq!(trace.connection.take_trouble(), None);

    let mut trace = Trace::new();
    trace.requests(&[frame()]);
    for _ in 0..20 {
        trace.requests(&[b"a broken client".to_vec()]);
    }
    assert!(!trace.connection.is_foreign());
}

#[test]
fn a_commit_behind_both_barriers_is_queued() {
    let queued = |before: &[Vec<u8>]| {
        let mut trace = Trace::new();
        trace.requests(before).requests(&[frame(), frame()]);
        let records = trace.socket.records;
        let is_queued = |kind| kind == record::QueuedCommit::KIND;
        assert!(
            (records.iter()).all(|(kind, body)| is_queued(*kind) && *body == SURFACE.to_ne_bytes())
        );
        records.len()
    };
    let fifo = 40;
    let (set, wait) = (|| message(fifo, 0, &[]), || message(fifo, 1, &[]));
    assert_eq!(queued(&[set(), wait()]), 1);
    // With commit timing, Mesa adds an empty commit that only waits.
    assert_eq!(queued(&[set(), wait(), frame(), wait()]), 1);
    assert_eq!(queued(&[set()]), 0);
    assert_eq!(queued(&[destroy(fifo + 1), wait()]), 0);
}

#[test]
fn buffers_that_come_and_go_leave_a_live_one_its_place() {
    let mut trace = Trace::new();
    trace.socket.dma_bufs.push(77);
    trace.requests(&[create_dma_buf(BUFFER)]);
    for id in 100..300 {
        trace.requests(&[create_shared_memory(id), destroy(id)]);
    }
    assert_eq!(trace.fences_of(BUFFER), 77);
}

#[test]
fn in_a_full_table_a_buffer_long_unused_gives_way() {
    let mut trace = Trace::new();
    trace.socket.dma_bufs = vec![78, 77];
    trace.requests(&[create_dma_buf(BUFFER), create_dma_buf(99)]);
    for id in 100..400 {
        assert_eq!(trace.fences_of(BUFFER), 77);
        trace.requests(&[create_shared_memory(id)]);
    }
    assert_eq!(trace.fences_of(99), 0);
}

#[test]
fn ids_far_apart_do_not_displace_each_other() {
    let server_id = 0xff00_0000 + BUFFER;
    let buffers = [
        BUFFER,
        BUFFER + 1024,
        server_id,
        BUFFER + 765,
        SURFACE + 1024,
    ];
    let mut trace = Trace::new();
    trace.requests(&[frame()]);
    for id in buffers {
        trace.socket.dma_bufs.push(id.into());
        trace.requests(&[create_dma_buf(id)]);
    }
    for id in buffers {
        assert_eq!(trace.fences_of(id), id.into());
    }
    trace.requests(&[message(CHILD, 3, &[CALLBACK + 1024]), bare_frame(CHILD)]);
    trace.events(&[
        message(CALLBACK, 0, &[1]),
        message(CALLBACK + 1024, 0, &[1]),
    ]);
    let called = trace.records::<record::FrameCallback>();
    let called: Vec<_> = called.iter().map(|it| it.surface as u32).collect();
    assert_eq!(called, [SURFACE, CHILD]);
}
