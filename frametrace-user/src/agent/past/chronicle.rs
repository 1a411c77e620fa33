//! Keeps a day of episodes, within a bound on memory.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use rustix::time::{ClockId, clock_gettime};

use super::incident::{Incident, Repeats, StackPool};
use crate::agent::owners::Owners;
use crate::event::{Event, Session};
use crate::export::clock::Calendar;
use crate::model::{Finding, FrameKind, HangState};

const MINUTE_NS: u64 = 60_000_000_000;
const DAY_NS: u64 = 24 * 60 * MINUTE_NS;
const MAX_MEMORY_BYTES: usize = 3_000_000;
/// Room is made down to this, so that it is seldom made.
const ROOMY_BYTES: usize = MAX_MEMORY_BYTES / 4 * 3;
/// To make room, the dearest of the like episodes in this much time stands for them all.
const FOLD_NS: u64 = 10 * MINUTE_NS;
/// The latest are not folded, so that a scraper of profiles still finds each of them.
const UNFOLDED: usize = 400;
const MAX_WARNINGS: usize = 16;

pub struct Chronicle {
    /// In the order of their numbers.
    incidents: VecDeque<Arc<Incident>>,
    /// Of the incidents, without their stacks.
    memory_bytes: usize,
    pool: StackPool,
    owners: Owners,
    calendar: Calendar,
    is_live: bool,
    session: Session,
    warnings: Vec<String>,
    latest_number: u64,
    /// These are on the trace's clock.
    start_ns: Option<u64>,
    now_ns: u64,
    next_expiry_ns: u64,
    judged_ns: Option<u64>,
    loss_ns: Option<u64>,
    /// When the latest episode ended that had to go for want of room.
    forgotten_date_ns: Option<u64>,
}

/// Part of the chronicle at one moment, which another thread can read.
pub struct Retrospect {
    pub incidents: Vec<Arc<Incident>>,
    pub session: Session,
    pub warnings: Vec<String>,
    pub now_ns: u64,
    pub now_date_ns: u64,
    /// `None` in a replay that has no date.
    pub now_unix_ns: Option<u64>,
    pub covered_ns: u64,
    pub has_verdicts: bool,
    pub has_lost_events: bool,
    /// Episodes older than this may have been forgotten.
    pub whole_for_ns: Option<u64>,
}

impl Chronicle {
    pub fn new(owners: Owners, is_live: bool) -> Self {
        Self {
            incidents: VecDeque::new(),
            memory_bytes: 0,
            pool: StackPool::default(),
            owners,
            calendar: Calendar::default(),
            is_live,
            session: Session::default(),
            warnings: Vec::new(),
            latest_number: 0,
            start_ns: None,
            now_ns: 0,
            next_expiry_ns: 0,
            judged_ns: None,
            loss_ns: None,
            forgotten_date_ns: None,
        }
    }

    /// Findings do not tell of suspends.
    pub fn date_by(&mut self, events: &[Event]) {
        for event in events {
            self.calendar.observe(event.time_ns, event.kind.as_ref());
        }
    }

    #[inline]
    pub fn observe(&mut self, finding: &Finding) {
        match finding {
            Finding::Frame(frame)
                if frame.kind == FrameKind::Display && frame.missed_vsyncs.is_some() =>
            {
                self.judged_ns = Some(frame.time_ns());
            }
            Finding::Progress { time_ns } => self.advance(*time_ns),
            Finding::Hitch(_) | Finding::Hang(_) | Finding::Stall(_) | Finding::Pause(_) => {
                self.add(finding);
            }
            Finding::Start { time_ns, session } => {
                (self.start_ns, self.now_ns) = (Some(*time_ns), *time_ns);
                self.session = session.clone();
            }
            Finding::Loss { end_ns, .. } => self.loss_ns = Some(*end_ns),
            Finding::Warning(text)
                if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(text) =>
            {
                self.warnings.push(text.clone());
            }
            _ => {}
        }
    }

    pub fn latest_number(&self) -> u64 {
        self.latest_number
    }

    /// The hangs and stalls that are going on.
    pub fn ongoing(&self) -> impl Iterator<Item = Finding> {
        let ongoing = self.incidents.iter().filter(|it| it.is_ongoing());
        ongoing.map(|it| it.restored())
    }

    /// The episodes that ended within `since`, or within the day.
    pub fn look_back(&self, since: Option<Duration>) -> Retrospect {
        // The trace's own time trails by as long as the agent sleeps.
        let clock_ns = Duration::try_from(clock_gettime(ClockId::Monotonic));
        let clock_ns = clock_ns.ok().filter(|_| self.is_live).map(nanoseconds);
        let now_ns = self.now_ns.max(clock_ns.unwrap_or(0));
        let now_date_ns = self.date_ns(now_ns);
        let age_ns = |time_ns| now_date_ns.saturating_sub(self.date_ns(time_ns));
        let asked_ns = since.map_or(DAY_NS, nanoseconds).min(DAY_NS);
        let covered_ns = asked_ns.min(self.start_ns.map_or(0, age_ns));
        let is_covered = |time_ns: u64| age_ns(time_ns) <= asked_ns;
        let from_date_ns = now_date_ns.saturating_sub(asked_ns);
        let incidents = self.incidents.iter();
        let incidents = incidents.filter(|it| it.is_ongoing() || it.end_date_ns >= from_date_ns);
        let forgotten_date_ns = self.forgotten_date_ns.filter(|&ns| ns >= from_date_ns);
        Retrospect {
            incidents: incidents.cloned().collect(),
            session: self.session.clone(),
            warnings: self.warnings.clone(),
            now_ns,
            now_date_ns,
            // The time of day may have been set since the agent started, as it often is at boot.
            now_unix_ns: match self.is_live {
                true => SystemTime::UNIX_EPOCH.elapsed().ok().map(nanoseconds),
                false => self.calendar.unix_ns(now_ns),
            },
            covered_ns,
            has_verdicts: self.judged_ns.is_some_and(is_covered),
            has_lost_events: self.loss_ns.is_some_and(is_covered),
            whole_for_ns: forgotten_date_ns.map(|ns| now_date_ns.saturating_sub(ns)),
        }
    }

    fn date_ns(&self, time_ns: u64) -> u64 {
        self.calendar.unix_ns(time_ns).unwrap_or(time_ns)
    }

    fn advance(&mut self, now_ns: u64) {
        self.now_ns = self.now_ns.max(now_ns);
        if now_ns >= self.next_expiry_ns {
            self.next_expiry_ns = now_ns.saturating_add(FOLD_NS);
            let from_date_ns = self.date_ns(now_ns).saturating_sub(DAY_NS);
            (self.incidents).retain(|it| it.is_ongoing() || it.end_date_ns >= from_date_ns);
            self.recount();
        }
    }

    fn add(&mut self, finding: &Finding) {
        let (may_replace, counts) = match finding {
            Finding::Hang(hang) => (
                !hang.is_new,
                matches!(hang.state, HangState::Ongoing | HangState::Over),
            ),
            _ => (matches!(finding, Finding::Stall(_)), true),
        };
        if may_replace
            && let Some(place) = (self.incidents.iter()).rposition(|it| it.is_replaced_by(finding))
            && let Some(earlier) = self.incidents.remove(place)
        {
            self.memory_bytes -= earlier.memory_bytes;
        }
        if !counts {
            return;
        }
        self.latest_number += 1;
        let date_ns = |time_ns| self.calendar.unix_ns(time_ns).unwrap_or(time_ns);
        let (number, owners) = (self.latest_number, &self.owners);
        if let Some(incident) = Incident::new(finding, number, date_ns, owners, &mut self.pool) {
            self.memory_bytes += incident.memory_bytes;
            self.incidents.push_back(Arc::new(incident));
        }
        if self.memory_bytes + self.pool.memory_bytes > MAX_MEMORY_BYTES {
            self.fold();
            while self.needed_bytes() > ROOMY_BYTES {
                self.forget_some();
            }
            self.recount();
        }
    }

    fn recount(&mut self) {
        self.memory_bytes = self.incidents.iter().map(|it| it.memory_bytes).sum();
        self.pool.forget_unused();
    }

    /// The pool itself may still hold stacks for a retrospect that is being read.
    fn needed_bytes(&self) -> usize {
        bytes_with_stacks(self.incidents.iter().map(Arc::as_ref))
    }

    fn fold(&mut self) {
        let older = self.incidents.len().saturating_sub(UNFOLDED);
        // The place of each group's dearest, and what the others add up to.
        let mut groups = FxHashMap::<_, (usize, Repeats)>::default();
        let mut is_kept = vec![true; self.incidents.len()];
        for (place, incident) in self.incidents.iter().enumerate().take(older) {
            let Some(likeness) = incident.likeness() else {
                continue;
            };
            match groups.entry((incident.end_date_ns / FOLD_NS, likeness)) {
                Entry::Vacant(group) => _ = group.insert((place, incident.repeats)),
                Entry::Occupied(group) => {
                    let (dearest, repeats) = group.into_mut();
                    let lesser = match self.incidents[*dearest].cost().lost_ns {
                        lost_ns if incident.cost().lost_ns < lost_ns => place,
                        _ => std::mem::replace(dearest, place),
                    };
                    *repeats += incident.repeats;
                    *repeats += self.incidents[lesser].cost();
                    is_kept[lesser] = false;
                }
            }
        }
        for (place, repeats) in Vec::from_iter(groups.into_values()) {
            Arc::make_mut(&mut self.incidents[place]).repeats = repeats;
        }
        let mut is_kept = is_kept.into_iter();
        self.incidents.retain(|_| is_kept.next() == Some(true));
    }

    /// Forgets the oldest eighth of the user who has most, so that one cannot crowd the others out.
    fn forget_some(&mut self) {
        let uid_of = |incident: &Incident| incident.parties().first().and_then(|it| it.uid);
        let mut by_user = BTreeMap::<_, Vec<&Incident>>::new();
        for incident in &self.incidents {
            by_user.entry(uid_of(incident)).or_default().push(incident);
        }
        let users = by_user.into_iter();
        let largest = users.max_by_key(|(_, own)| bytes_with_stacks(own.iter().copied()));
        let Some((uid, mut left)) = largest.map(|(uid, own)| (uid, own.len().div_ceil(8))) else {
            return;
        };
        self.incidents.retain(|incident| {
            let goes = left > 0 && uid_of(incident) == uid;
            if goes {
                left -= 1;
                self.forgotten_date_ns = self.forgotten_date_ns.max(Some(incident.end_date_ns));
            }
            !goes
        });
    }
}

pub fn nanoseconds(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn bytes_with_stacks<'a>(incidents: impl Iterator<Item = &'a Incident> + Clone) -> usize {
    StackPool::bytes_of(incidents.clone()) + incidents.map(|it| it.memory_bytes).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::access::Viewer;
    use crate::model::{Blame, Cause, Evidence, Explanation, Hitch, Process, Role, Stage};

    const LOST_NS: u64 = 50_000_000;

    /// Tells of a hitch that ends at `end_ns`.
    fn suffer(chronicle: &mut Chronicle, end_ns: u64, uid: u32, function: &str) {
        let process = Arc::new(Process {
            key: uid.into(),
            pid: uid,
            name: format!("app-{uid}"),
            uid: Some(uid),
            ..Process::default()
        });
        let mut explanation = Explanation::default();
        explanation.root.actor = Some(crate::model::Actor {
            pid: uid,
            process: process.name.clone(),
            ..Default::default()
        });
        explanation.root.function = Some(function.into());
        explanation.root.stack = vec![function.into(); 20];
        chronicle.observe(&Finding::Hitch(Hitch {
            display: Arc::default(),
            frame_id: chronicle.latest_number + 1,
            present_ns: end_ns,
            sequence: None,
            start_ns: end_ns - LOST_NS,
            end_ns,
            frames: 1,
            shown_frames: 1,
            missed_vsyncs: 3,
            blame: Blame {
                stage: Stage::NoBuffer,
                cause: Cause::Cpu,
                culprit: Some(process.clone()),
                culprit_role: Role::App,
                evidence: Evidence::Measured,
            },
            victims: vec![process],
            overrun_ns: None,
            longest_phase: None,
            after_idle: false,
            freeze: false,
            explanation,
        }));
        chronicle.observe(&Finding::Progress { time_ns: end_ns });
        assert!(chronicle.memory_bytes + chronicle.pool.memory_bytes <= MAX_MEMORY_BYTES);
    }

    fn causes(chronicle: &Chronicle, uid: u32) -> Vec<(String, u64, f64)> {
        let viewer = Viewer::User {
            uid,
            ps_shows_others: true,
        };
        let causes = chronicle.look_back(None).report(viewer).root_causes;
        let figures = |it: crate::stats::report::RankedCause| {
            (it.function.unwrap_or_default(), it.hitches, it.lost_ms)
        };
        causes.into_iter().map(figures).collect()
    }

    #[test]
    fn a_hitch_each_second_for_a_day_is_counted_in_full() {
        let mut chronicle = Chronicle::new(Owners::default(), false);
        for second in 1..=86_000 {
            let function = ["rare", "common", "common", "common"][second as usize % 4];
            suffer(&mut chronicle, second * 1_000_000_000, 1000, function);
        }
        let expected = [
            ("common".to_owned(), 64_500, 3_225_000.0),
            ("rare".to_owned(), 21_500, 1_075_000.0),
        ];
        assert_eq!(causes(&chronicle, 1000), expected);
        assert_eq!(causes(&chronicle, 1001), []);
        assert_eq!(chronicle.look_back(None).whole_for_ns, None);

        chronicle.observe(&Finding::Progress {
            time_ns: 2 * DAY_NS,
        });
        assert_eq!(chronicle.memory_bytes + chronicle.pool.memory_bytes, 0);
    }

    #[test]
    fn a_flood_of_unlike_hitches_costs_only_its_own_users_oldest() {
        let mut chronicle = Chronicle::new(Owners::default(), false);
        suffer(&mut chronicle, MINUTE_NS, 1000, "save");
        for index in 1..=10_000 {
            let end_ns = MINUTE_NS + index * LOST_NS;
            suffer(&mut chronicle, end_ns, 1001, &format!("f{index}"));
        }
        assert_eq!(causes(&chronicle, 1000), [("save".to_owned(), 1, 50.0)]);
        let has = |function| causes(&chronicle, 1001).iter().any(|it| it.0 == function);
        assert!(has("f10000") && !has("f1"));
        assert!(chronicle.look_back(None).whole_for_ns.is_some());
    }
}
