//! What each process has been asked for and has not yet given.

use std::collections::{BTreeMap, VecDeque};

use frametrace_ebpf::x11::DRAWN_SURFACE;

use super::SLOWEST_CADENCE_NS;
use crate::bounded::BoundedMap;
use crate::event::{self, Attach, Event, InputClass, Kind, Task, ThreadState, signed_ns};

/// Past this many, a process that owes nothing and has been quiet for longest gives way.
const MAX_ACCOUNTS: usize = 1024;
const MAX_CONNECTIONS: usize = 1024;
/// Several seconds of a moving pointer. Further inputs are left to the older ones, which cover their time.
const MAX_INPUTS: usize = 1024;
const MAX_DRAWERS: usize = 4;
/// Three frames in a row are an animation, as they are for a cadence.
const ANIMATING_INTERVALS: u32 = 2;
/// Posts closer than this are one frame, on several surfaces or displays.
const SAME_FRAME_NS: i64 = 2_000_000;

/// A thread, with its scheduler clocks, at one time.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    pub time_ns: i64,
    pub task: Task,
}

/// An input that reached a process, or the next frame of its animation.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Debt {
    /// When the input was delivered, or the frame was due.
    pub since_ns: i64,
    /// `None` for a frame.
    pub input: Option<event::InputDelivery>,
    /// When its process took it up: the read of the input, or the post of the frame before.
    pub taken: Option<Moment>,
    /// When the thread that took an input next came back to the display's socket.
    pub came_back_ns: Option<i64>,
    /// The next frame, or the end of a window or of the process.
    pub met: Option<Moment>,
    /// The last sample of the thread that took it.
    pub sample: Option<(Moment, ThreadState)>,
    /// Events are missing from here on, so nothing later can be said of it.
    pub unseen_ns: Option<i64>,
}

#[derive(Default)]
pub struct Account {
    pub pid: u32,
    /// Oldest first. A frame is here only once it is overdue.
    pub debts: VecDeque<Debt>,
    /// The threads that last read input or served clients, and that last posted; 0 if not known.
    pub reader: u32,
    pub poster: u32,
    /// The threads that have lately drawn, newest first. A toolkit may leave the posting to another.
    pub drawers: [u32; MAX_DRAWERS],
    /// Its last post was a packet of X11 drawing requests, of which one picture may take many.
    pub draws_piecemeal: bool,
    /// The compositor that it last heard from or was read by.
    pub server_pid: u32,
    /// It serves clients and commits to KMS, so it owes an answer to the devices themselves.
    pub is_compositor: bool,
    /// Time before this is accounted for.
    pub settled_ns: i64,
    last_post: Moment,
    interval_ns: i64,
    short_intervals: u32,
    asked_for_callback: bool,
    awaits_callback: bool,
    /// It has read from a client, or passed input on to one.
    pub serves: bool,
    commits: bool,
}

#[derive(Default)]
pub struct Ledger {
    /// Ordered, so that findings come in the same order every time.
    accounts: BTreeMap<u32, Account>,
    pids: BoundedMap<u32, u32, MAX_CONNECTIONS>,
    /// The one that was heard from last.
    compositor_pid: u32,
    blind_until_ns: i64,
}

impl Moment {
    fn new(time_ns: i64, task: Option<Task>) -> Self {
        let task = task.unwrap_or_default();
        Self { time_ns, task }
    }
}

impl Debt {
    /// When it was met, or could no longer be followed.
    pub fn closed_ns(&self) -> Option<i64> {
        let met_ns = self.met.map(|met| met.time_ns);
        met_ns.into_iter().chain(self.unseen_ns).min()
    }

    fn is_unread_on(&self, connection: u32) -> bool {
        self.taken.is_none() && self.input.is_some_and(|it| it.connection == connection)
    }
}

impl Account {
    /// Lists its next frame as a debt, if that is late by `now_ns`.
    fn note_overdue_frame(&mut self, now_ns: i64) {
        let since_ns = self.last_post.time_ns + self.interval_ns;
        // A window that the compositor does not call back is covered, and owes nothing.
        if self.short_intervals >= ANIMATING_INTERVALS
            && !self.awaits_callback
            && now_ns - since_ns > SLOWEST_CADENCE_NS
        {
            self.short_intervals = 0;
            self.insert(Debt {
                since_ns,
                taken: Some(self.last_post),
                ..Debt::default()
            });
        }
    }

    fn insert(&mut self, debt: Debt) {
        if self.debts.len() < MAX_INPUTS {
            let place = (self.debts).partition_point(|it| it.since_ns <= debt.since_ns);
            self.debts.insert(place, debt);
        }
    }

    fn post(&mut self, moment: Moment, asks_for_callback: bool) {
        self.meet(moment);
        let interval_ns = moment.time_ns - self.last_post.time_ns;
        let is_new_frame = interval_ns >= SAME_FRAME_NS;
        if interval_ns > SLOWEST_CADENCE_NS {
            self.short_intervals = 0;
        } else {
            self.short_intervals = self.short_intervals.saturating_add(1);
            self.interval_ns = if is_new_frame {
                interval_ns
            } else {
                self.interval_ns
            };
        }
        // An app that stops asking for callbacks has said that its animation is over.
        if is_new_frame && self.asked_for_callback && !asks_for_callback {
            self.short_intervals = 0;
        }
        self.asked_for_callback = asks_for_callback || (self.asked_for_callback && !is_new_frame);
        self.awaits_callback |= asks_for_callback;
        (self.last_post, self.poster) = (moment, moment.task.tid);
    }

    /// A thread has read from a client, or passed input on to one.
    fn serve(&mut self, tid: u32) {
        (self.serves, self.reader) = (true, tid);
    }

    fn draw(&mut self, tid: u32) {
        if !self.drawers.contains(&tid) {
            self.drawers.rotate_right(1);
            self.drawers[0] = tid;
        }
    }

    /// A frame answers only input that had been read.
    fn meet(&mut self, moment: Moment) {
        for debt in self.debts.iter_mut().filter(|it| it.taken.is_some()) {
            debt.met.get_or_insert(moment);
        }
    }

    fn come_back(&mut self, moment: Moment) {
        let is_its = |it: &&mut Debt| it.taken.is_some_and(|it| it.task.tid == moment.task.tid);
        for debt in self.debts.iter_mut().filter(is_its) {
            debt.came_back_ns.get_or_insert(moment.time_ns);
        }
    }

    fn read(&mut self, connection: u32, moment: Moment) {
        self.come_back(moment);
        self.reader = moment.task.tid;
        for debt in (self.debts.iter_mut()).filter(|it| it.is_unread_on(connection)) {
            debt.taken = Some(moment);
        }
    }

    /// A window has closed or, with no `connection`, the process has ended.
    fn close(&mut self, time_ns: i64, connection: Option<u32>) {
        self.short_intervals = 0;
        for debt in &mut self.debts {
            if debt.taken.is_some() || connection.is_none_or(|it| debt.is_unread_on(it)) {
                debt.met.get_or_insert(Moment::new(time_ns, None));
            }
        }
    }

    fn lose_sight(&mut self, time_ns: i64) {
        self.short_intervals = 0;
        for debt in &mut self.debts {
            debt.unseen_ns.get_or_insert(time_ns);
        }
    }
}

impl Ledger {
    /// Takes every event, in time order.
    #[inline]
    pub fn observe(&mut self, event: &Event) {
        let time_ns = signed_ns(event.time_ns);
        let Some(kind) = &event.kind else { return };
        match kind {
            Kind::SurfaceCommit(commit) => {
                let moment = Moment::new(time_ns, commit.task);
                *self.pids.get_or_default(commit.connection) = moment.task.pid;
                let asks = commit.callback != 0 && !event::is_x11(commit.connection);
                self.with(moment.task.pid, |account| {
                    account.draw(moment.task.tid);
                    account.draws_piecemeal =
                        event::is_x11(commit.connection) && commit.surface == DRAWN_SURFACE;
                    match commit.attach() {
                        Attach::Buffer => account.post(moment, asks),
                        Attach::Null => account.close(time_ns, Some(0)),
                        Attach::Nothing => {}
                    }
                });
            }
            Kind::Commit(commit) => self.commit(time_ns, commit),
            Kind::FrameCallback(callback) => self.with_client(callback.connection, |account| {
                account.awaits_callback = false;
                account.server_pid = callback.task.unwrap_or_default().pid;
            }),
            Kind::CompositorRead(read) => {
                let moment = Moment::new(time_ns, read.task);
                self.with_server(moment.task.pid, |server| {
                    server.serve(moment.task.tid);
                    server.come_back(moment);
                });
            }
            Kind::Input(input) if time_ns > self.blind_until_ns => self.report(time_ns, input),
            Kind::InputDelivery(input) => self.deliver(time_ns, input),
            Kind::InputRead(read) => self.with_client(read.connection, |account| {
                account.read(read.connection, Moment::new(time_ns, read.task))
            }),
            Kind::SlowKey(key) => self.add_slow_key(key),
            Kind::ThreadSample(sample) => {
                let moment = Moment::new(time_ns, sample.task);
                self.with(moment.task.pid, |account| {
                    account.note_overdue_frame(time_ns);
                    for debt in account.debts.iter_mut().filter(|it| it.met.is_none()) {
                        if debt.taken.is_some_and(|it| it.task.tid == moment.task.tid) {
                            debt.sample = Some((moment, sample.state()));
                        }
                    }
                });
            }
            Kind::SurfaceGone(gone) => {
                let closed = if gone.surface == 0 {
                    gone.connection
                } else {
                    0
                };
                self.with_client(gone.connection, |it| it.close(time_ns, Some(closed)))
            }
            Kind::ProcessExit(exit) => {
                if let Some(account) = self.accounts.get_mut(&exit.pid) {
                    account.close(time_ns, None);
                    (account.is_compositor, account.serves, account.commits) =
                        (false, false, false);
                }
            }
            Kind::ClientTrouble(trouble) => self.with(trouble.pid, |it| it.lose_sight(time_ns)),
            Kind::Loss(loss) => self.go_blind(time_ns, loss.until_ns),
            Kind::Suspend(suspend) => self.go_blind(time_ns, suspend.until_ns),
            Kind::SkippedRuns(runs) if runs.input => self.go_blind(time_ns, runs.until_ns),
            _ => {}
        }
    }

    /// Those that owe something at `now_ns`.
    pub fn debtors(&mut self, now_ns: i64) -> impl Iterator<Item = &mut Account> {
        self.accounts.values_mut().filter_map(move |account| {
            account.note_overdue_frame(now_ns);
            (!account.debts.is_empty()).then_some(account)
        })
    }

    fn commit(&mut self, time_ns: i64, commit: &event::Commit) {
        let task = commit.task.unwrap_or_default();
        self.with_server(task.pid, |account| {
            account.commits = true;
            if !commit.cursor_only {
                account.post(Moment { time_ns, task }, false);
            }
        });
    }

    /// For a change that may show a process to be the compositor.
    fn with_server(&mut self, pid: u32, change: impl FnOnce(&mut Account)) {
        let mut is_compositor = false;
        self.with(pid, |account| {
            change(account);
            is_compositor = account.serves && account.commits;
            account.is_compositor |= is_compositor;
        });
        if is_compositor {
            self.compositor_pid = pid;
        }
    }

    /// A device has reported. No read of that is seen, so the compositor has it at once.
    fn report(&mut self, time_ns: i64, input: &event::Input) {
        let account = self.accounts.get_mut(&self.compositor_pid);
        if let Some(account) = account.filter(|it| it.is_compositor) {
            let task = Task {
                pid: account.pid,
                tid: account.reader,
                ..Task::default()
            };
            account.insert(Debt {
                since_ns: time_ns,
                input: Some(event::InputDelivery {
                    class: input.class,
                    ..event::InputDelivery::default()
                }),
                taken: Some(Moment { time_ns, task }),
                ..Debt::default()
            });
        }
    }

    fn deliver(&mut self, time_ns: i64, input: &event::InputDelivery) {
        self.with_server(input.sender_pid, |server| server.serve(input.sender_tid));
        let compositor_pid = self.compositor_pid;
        if let Some(compositor) = self.accounts.get_mut(&compositor_pid) {
            let is_input = |it: &&mut Debt| it.input.is_some();
            for debt in compositor.debts.iter_mut().filter(is_input) {
                debt.met.get_or_insert(Moment::new(time_ns, None));
            }
        }
        *self.pids.get_or_default(input.connection) = input.pid;
        if time_ns <= self.blind_until_ns || input.class() == InputClass::Unknown {
            return;
        }
        self.with(input.pid, |account| {
            if event::is_x11(input.connection) {
                account.server_pid = input.sender_pid;
            } else if account.server_pid == 0 {
                account.server_pid = compositor_pid;
            }
            let is_waiting =
                |it: &&mut Debt| it.is_unread_on(input.connection) && it.closed_ns().is_none();
            // One read will take both, so the older stands for them.
            match account.debts.iter_mut().rfind(is_waiting) {
                Some(Debt {
                    input: Some(older), ..
                }) => older.press |= input.press,
                _ => account.insert(Debt {
                    since_ns: time_ns,
                    input: Some(*input),
                    ..Debt::default()
                }),
            }
        });
    }

    fn add_slow_key(&mut self, key: &event::SlowKey) {
        let known_ns = |time_ns: u64| (time_ns != 0).then(|| signed_ns(time_ns));
        *self.pids.get_or_default(key.connection) = key.pid;
        let debt = Debt {
            since_ns: signed_ns(key.delivered_ns),
            input: Some(event::InputDelivery {
                connection: key.connection,
                pid: key.pid,
                class: InputClass::Key.into(),
                press: true,
                ..event::InputDelivery::default()
            }),
            taken: known_ns(key.read_ns).map(|time_ns| Moment::new(time_ns, key.reader)),
            came_back_ns: known_ns(key.came_back_ns),
            met: known_ns(key.met_ns).map(|time_ns| Moment::new(time_ns, key.poster)),
            ..Debt::default()
        };
        self.with(key.pid, |account| {
            account.reader = key.reader.map_or(account.reader, |reader| reader.tid);
            account.insert(debt);
        });
    }

    fn go_blind(&mut self, time_ns: i64, until_ns: u64) {
        self.blind_until_ns = self.blind_until_ns.max(signed_ns(until_ns));
        (self.accounts.values_mut()).for_each(|account| account.lose_sight(time_ns));
    }

    fn with_client(&mut self, connection: u32, change: impl FnOnce(&mut Account)) {
        if let Some(&pid) = self.pids.peek(&connection) {
            self.with(pid, change);
        }
    }

    /// The kernel has no account.
    fn with(&mut self, pid: u32, change: impl FnOnce(&mut Account)) {
        if let Some(account) = self.accounts.get_mut(&pid) {
            return change(account);
        }
        if self.accounts.len() >= MAX_ACCOUNTS {
            let accounts = self.accounts.values();
            let quietest = accounts.min_by_key(|it| (!it.debts.is_empty(), it.last_post.time_ns));
            quietest
                .map(|it| it.pid)
                .map(|pid| self.accounts.remove(&pid));
        }
        if pid != 0 {
            let new = Account {
                pid,
                ..Account::default()
            };
            change(self.accounts.entry(pid).or_insert(new));
        }
    }
}
