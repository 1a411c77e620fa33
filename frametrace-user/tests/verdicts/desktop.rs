//! Models of compositors, and of their clients.

use frametrace::internals::event::{self, Attach, Kind, ThreadState};

use crate::kms_app::{EASY, KmsApp, Thread, Work};
use crate::scene::{MS, Scene, Screen};

pub const COMPOSITOR: u32 = 100;
const SURFACE: u32 = 3;

struct Posted {
    time_ns: i64,
    ready_ns: i64,
    feedback: u32,
}

pub struct Client {
    thread: Thread,
    work: Box<dyn FnMut(usize) -> Work>,
    pub wants_feedback: bool,
    /// It posts again without waiting for a callback, and asks for none.
    pub free_running: bool,
    /// The compositor's repaints during which it is out of sight.
    pub hidden: std::ops::Range<usize>,
    /// The vblank number of each frame that was shown.
    pub shown: Vec<u64>,
    pub dropped: u64,
    frames: usize,
    posted: Vec<Posted>,
    /// When it may begin its next frame.
    gate_ns: Option<i64>,
}

impl Client {
    /// `work` gives what it does for its n-th frame.
    pub fn new(
        scene: &mut Scene,
        pid: u32,
        name: &str,
        work: impl FnMut(usize) -> Work + 'static,
    ) -> Self {
        scene.process(pid, name);
        Self {
            thread: Thread::new(pid),
            work: Box::new(work),
            wants_feedback: false,
            free_running: false,
            hidden: 0..0,
            shown: Vec::new(),
            dropped: 0,
            frames: 0,
            posted: Vec::new(),
            gate_ns: None,
        }
    }

    /// The vblank number and missed count of each frame that came late, at full rate.
    pub fn misses(&self) -> Vec<(u64, u32)> {
        let holds = self
            .shown
            .windows(2)
            .map(|pair| (pair[1], (pair[1] - pair[0] - 1) as u32));
        holds.filter(|&(_, missed)| missed > 0).collect()
    }

    fn connection(&self) -> u32 {
        self.thread.task.pid
    }

    /// Posts every frame that it begins before `until_ns`.
    fn post(&mut self, scene: &mut Scene, until_ns: i64) {
        while let Some(gate_ns) = self.gate_ns.take_if(|gate_ns| *gate_ns < until_ns) {
            let work = (self.work)(self.frames);
            self.frames += 1;
            let time_ns = gate_ns + self.thread.run(&work);
            let feedback = if self.wants_feedback {
                1000 + self.frames as u32
            } else {
                0
            };
            let commit = event::SurfaceCommit {
                connection: self.connection(),
                surface: SURFACE,
                task: Some(self.thread.task),
                attach: Attach::Buffer.into(),
                buffer: 10 + self.frames as u32 % 3,
                callback: if self.free_running { 0 } else { 20 },
                feedback,
                fences: self.thread.fences(scene, &work, time_ns),
                ..Default::default()
            };
            scene.add(time_ns, Kind::SurfaceCommit(commit));
            self.posted.push(Posted {
                time_ns,
                ready_ns: time_ns + work.gpu_ns,
                feedback,
            });
            self.gate_ns = self.free_running.then_some(time_ns);
        }
    }

    fn be_read(&self, scene: &mut Scene, kms: &KmsApp, time_ns: i64) {
        let read = event::CompositorRead {
            connection: self.connection(),
            task: Some(kms.thread.task),
        };
        scene.add(time_ns, Kind::CompositorRead(read));
    }

    fn be_called_back(&mut self, scene: &mut Scene, kms: &KmsApp, time_ns: i64) {
        let callback = event::FrameCallback {
            connection: self.connection(),
            surface: SURFACE,
            task: Some(kms.thread.task),
        };
        scene.add(time_ns, Kind::FrameCallback(callback));
        self.gate_ns = Some(time_ns);
    }

    fn answer(&self, scene: &mut Scene, posted: &Posted, time_ns: i64, present_ns: i64) {
        if posted.feedback != 0 {
            let feedback = event::Feedback {
                connection: self.connection(),
                surface: SURFACE,
                feedback: posted.feedback,
                present_ns: present_ns as u64 / 1000 * 1000,
                zero_copy: false,
            };
            scene.add(time_ns, Kind::Feedback(feedback));
        }
    }
}

/// Runs `repaints` turns of a compositor that repaints a fixed time before each vsync. `work` gives
/// what it does on its n-th; it reads no socket meanwhile.
pub fn run(
    scene: &mut Scene,
    screen: Screen,
    clients: &mut [Client],
    repaints: usize,
    work: impl Fn(usize) -> Work,
) {
    let mut kms = KmsApp::new(scene, screen, COMPOSITOR, "compositor");
    let window_ns = screen.period_ns * 2 / 5;
    let (mut vsync, mut listening_ns) = (1, screen.origin_ns);
    let mut reads_ns = vec![0; clients.len()];
    clients
        .iter_mut()
        .for_each(|client| client.gate_ns = Some(screen.origin_ns));
    for repaint in 0..repaints {
        let latch_ns = screen.vsync_ns(vsync) - window_ns;
        let mut latched = Vec::new();
        for (index, client) in clients.iter_mut().enumerate() {
            client.post(scene, latch_ns);
            for posted in client
                .posted
                .iter()
                .filter(|posted| (reads_ns[index]..latch_ns).contains(&posted.time_ns))
            {
                client.be_read(scene, &kms, posted.time_ns.max(listening_ns) + 1);
            }
            reads_ns[index] = latch_ns;
            let taken = client
                .posted
                .partition_point(|posted| posted.ready_ns < latch_ns);
            if taken > 0 && !client.hidden.contains(&repaint) {
                latched.push((index, client.posted.drain(..taken).collect::<Vec<_>>()));
            }
        }
        if latched.is_empty() {
            vsync += 1;
            continue;
        }

        let work = work(repaint);
        if work.sleep_ns > 100 * MS {
            scene.sample(latch_ns + 90 * MS, COMPOSITOR, ThreadState::Stopped);
        }
        listening_ns = latch_ns + work.sleep_ns + work.starved_ns + work.cpu_ns + 30_000;
        kms.now_ns = latch_ns;
        let sequence = kms.frame(scene, work);
        for (index, posts) in latched {
            let client = &mut clients[index];
            let (shown, replaced) = posts.split_last().unwrap();
            replaced
                .iter()
                .for_each(|posted| client.answer(scene, posted, listening_ns, 0));
            client.answer(
                scene,
                shown,
                kms.now_ns + 50_000,
                screen.vsync_ns(kms.vsync),
            );
            client.dropped += replaced.len() as u64;
            client.shown.push(sequence);
            if !client.free_running {
                client.be_called_back(scene, &kms, listening_ns);
            }
        }
        vsync = kms.vsync + 1;
    }
}

/// A compositor like Sway, which repaints as soon as it has a buffer and no flip is pending.
pub fn run_eagerly(
    scene: &mut Scene,
    screen: Screen,
    client: &mut Client,
    repaints: usize,
    work: impl Fn(usize) -> Work,
) {
    let mut kms = KmsApp::new(scene, screen, COMPOSITOR, "compositor");
    client.gate_ns = Some(screen.origin_ns);
    for work in (0..repaints).map(work) {
        client.post(scene, i64::MAX);
        let posted = client.posted.remove(0);
        client.be_read(scene, &kms, posted.time_ns + 10_000);
        kms.now_ns = kms.now_ns.max(posted.time_ns + 20_000);
        let done_ns = kms.now_ns + work.sleep_ns + work.starved_ns + work.cpu_ns + 30_000;
        client.shown.push(kms.frame(scene, work));
        client.be_called_back(scene, &kms, done_ns);
    }
}

pub fn easy(_: usize) -> Work {
    EASY
}
