//! `--format perfetto`, decoded with Perfetto's own schema and held to its importer's rules.

#[path = "../support/causes.rs"]
mod causes;
#[allow(dead_code, reason = "the other views use the rest")]
#[path = "../views/desk.rs"]
mod desk;
#[allow(dead_code, reason = "the other views use the rest")]
#[path = "../views/harness.rs"]
mod harness;
#[path = "../support/install.rs"]
mod install;
mod processor;
mod python;

use std::collections::{BTreeMap, HashMap, HashSet};

use frametrace::model::{Finding, Pause};
use serde_json::Value;

use desk::{COMPOSITOR, Desk, EDITOR, GAME, INPUT_LATENCY_NS, vsync_ns};
use harness::*;

const JANK_NONE: u64 = 1;
const COMPOSITOR_CPU: u64 = 16;
const APP_DEADLINE: u64 = 64;
const MONOTONIC: u64 = 3;

/// Protobuf's JSON puts 64-bit numbers in strings.
#[track_caller]
fn number(value: &Value) -> u64 {
    let parsed = value.as_str().and_then(|text| text.parse().ok());
    value
        .as_u64()
        .or(parsed)
        .expect("a field that the importer requires")
}

struct Slice {
    /// The FrameTimeline message, or the name of the track.
    track: String,
    start_ns: u64,
    end_ns: u64,
    fields: Value,
}

/// Does what trace_processor does, and fails where it would count an error.
#[derive(Default)]
struct Import {
    slices: Vec<Slice>,
    /// From a surface frame's token to a display frame's.
    flows: Vec<(u64, u64)>,
    process_names: HashMap<u64, String>,
    track_names: HashMap<u64, String>,
    open_on_track: HashMap<u64, usize>,
    open_by_cookie: HashMap<u64, usize>,
    cookies: HashSet<u64>,
    tokens: HashSet<(String, u64)>,
    awaiting_display: HashMap<u64, Vec<u64>>,
}

impl Import {
    fn of(trace: &Trace, flags: &str) -> Self {
        trace.report(&format!(
            "--format perfetto --force --output trace.pftrace {flags}"
        ));
        Self::read(trace)
    }

    fn read(trace: &Trace) -> Self {
        let json = stdout_of(python::script("decode.py").arg(trace.path("trace.pftrace")));
        let decoded: Value = serde_json::from_str(&json).unwrap();
        let packets = items(&decoded["packet"]);
        let clocks = items(&packets[0]["clock_snapshot"]["clocks"]).iter();
        let clocks: Vec<u64> = clocks.map(|clock| number(&clock["clock_id"])).collect();
        assert!(
            clocks.contains(&MONOTONIC) && clocks.contains(&6),
            "the first packet relates the clocks"
        );

        let (mut import, mut timed) = (Self::default(), Vec::new());
        for packet in &packets[1..] {
            assert_eq!(packet["trusted_packet_sequence_id"], 1);
            if let Some(descriptor) = packet.get("track_descriptor") {
                import.describe(descriptor);
                continue;
            }
            if let Some(event) = packet.get("track_event") {
                assert!(
                    import
                        .track_names
                        .contains_key(&number(&event["track_uuid"])),
                    "described first"
                );
            }
            assert_eq!(number(&packet["timestamp_clock_id"]), MONOTONIC);
            timed.push((number(&packet["timestamp"]), packet));
        }
        timed.sort_by_key(|packet| packet.0);
        for (time_ns, packet) in timed {
            match packet.get("track_event") {
                Some(event) => import.track_event(time_ns, event),
                None => import.frame_event(time_ns, &packet["frame_timeline_event"]),
            }
        }
        assert!(import.open_by_cookie.is_empty() && import.open_on_track.is_empty());
        import
    }

    fn describe(&mut self, track: &Value) {
        if let Some(parent) = track.get("parent_uuid") {
            assert!(self.track_names.contains_key(&number(parent)));
        }
        if let Some(process) = track.get("process") {
            let name = process["process_name"].as_str().unwrap().to_owned();
            assert_eq!(
                self.process_names.insert(number(&process["pid"]), name),
                None
            );
        }
        let name = match track.get("thread") {
            Some(thread) => {
                let process = &self.process_names[&number(&thread["pid"])];
                let name = thread["thread_name"].as_str().unwrap();
                format!("{process}/{name} {}", thread["tid"])
            }
            None => track["name"].as_str().unwrap_or("").to_owned(),
        };
        let uuid = number(&track["uuid"]);
        assert!(uuid != 0 && self.track_names.insert(uuid, name).is_none());
    }

    fn begin(&mut self, track: &str, time_ns: u64, fields: &Value) -> usize {
        self.slices.push(Slice {
            track: track.to_owned(),
            start_ns: time_ns,
            end_ns: time_ns,
            fields: fields.clone(),
        });
        self.slices.len() - 1
    }

    fn track_event(&mut self, time_ns: u64, event: &Value) {
        let uuid = number(&event["track_uuid"]);
        if event["type"] == "TYPE_SLICE_END" {
            let open = self
                .open_on_track
                .remove(&uuid)
                .expect("an end has a start");
            self.slices[open].end_ns = time_ns;
            return;
        }
        let slice = self.begin(&self.track_names[&uuid].clone(), time_ns, event);
        if event["type"] == "TYPE_SLICE_BEGIN" {
            assert_eq!(
                self.open_on_track.insert(uuid, slice),
                None,
                "slices overlap on a track"
            );
        }
    }

    fn frame_event(&mut self, time_ns: u64, event: &Value) {
        let (kind, fields) = event.as_object().unwrap().iter().next().unwrap();
        let cookie = number(&fields["cookie"]);
        if kind == "frame_end" {
            let open = self
                .open_by_cookie
                .remove(&cookie)
                .expect("an end has a start");
            self.slices[open].end_ns = time_ns;
            return;
        }
        let token = number(&fields["token"]);
        assert!(self.process_names.contains_key(&number(&fields["pid"])));
        assert!(self.cookies.insert(cookie), "cookies are unique");
        assert!(
            self.tokens.insert((kind.clone(), token)),
            "tokens are unique"
        );
        let slice = self.begin(kind, time_ns, fields);
        self.open_by_cookie.insert(cookie, slice);
        if kind.starts_with("actual") {
            for field in ["present_type", "prediction_type"] {
                assert!(!fields[field].as_str().unwrap().ends_with("UNSPECIFIED"));
            }
        }
        if kind.contains("surface") {
            let display_token = number(&fields["display_frame_token"]);
            if kind.starts_with("actual") {
                self.awaiting_display
                    .entry(display_token)
                    .or_default()
                    .push(token);
            }
        } else if kind.starts_with("actual") {
            let surfaces = self.awaiting_display.remove(&token).unwrap_or_default();
            self.flows
                .extend(surfaces.into_iter().map(|surface| (surface, token)));
        }
    }

    fn on(&self, track: &str) -> Vec<&Slice> {
        self.slices
            .iter()
            .filter(|slice| slice.track == track)
            .collect()
    }

    /// The pid and jank type of each actual slice that has any, by pid and then by time.
    fn jank(&self, track: &str) -> Vec<(u32, u64)> {
        let slices = self.on(track).into_iter().map(|slice| &slice.fields);
        let jank = slices.map(|it| (number(&it["pid"]) as u32, number(&it["jank_type"])));
        let mut jank: Vec<_> = jank.filter(|it| it.1 > JANK_NONE).collect();
        jank.sort_by_key(|it| it.0);
        jank
    }
}

#[test]
fn the_injected_jank_shows_as_it_would_on_android() {
    let trace = Desk::faulty().record();
    let import = Import::of(&trace, "");
    let (app, compositor) = ((GAME, APP_DEADLINE), (GAME, COMPOSITOR_CPU));
    assert_eq!(
        import.jank("actual_surface_frame_start"),
        [app, app, compositor, app, (EDITOR, COMPOSITOR_CPU)]
    );
    assert_eq!(
        import.jank("actual_display_frame_start"),
        [(COMPOSITOR, COMPOSITOR_CPU)]
    );
    assert_eq!(import.process_names[&GAME.into()], "game");

    let displayed = import.on("actual_display_frame_start");
    let late = displayed
        .iter()
        .find(|it| it.fields["present_type"] == "PRESENT_LATE")
        .unwrap();
    assert_eq!(
        (late.end_ns, &late.fields["on_time_finish"]),
        (vsync_ns(392), &false.into())
    );
    let expected = import.on("expected_display_frame_start");
    let expected = expected
        .iter()
        .find(|it| it.fields["token"] == late.fields["token"])
        .unwrap();
    assert!((vsync_ns(389)..=vsync_ns(390)).contains(&expected.end_ns));

    assert_eq!(
        import.flows.len(),
        1 + 589 + 597,
        "an arrow for the compositor's frame from before it had clients, and for each of theirs"
    );
    assert_eq!(
        (import.on("Vblank").len(), import.on("Hitches").len()),
        (601, 4)
    );
    let lengths = |track| {
        import
            .on(track)
            .iter()
            .map(|it| it.end_ns - it.start_ns)
            .collect::<Vec<_>>()
    };
    assert_eq!(lengths("GPU ring 1"), [3_500_000; 589]);
    assert_eq!(lengths("Input latency"), [INPUT_LATENCY_NS; 80]);
    assert_eq!(import.on("Scrolls").len(), 1);

    assert_eq!(
        Import::of(&trace, "--process editor --from 6s").jank("actual_surface_frame_start"),
        [(EDITOR, COMPOSITOR_CPU)]
    );
}

#[test]
fn a_chain_is_a_slice_on_each_thread_with_arrows_from_its_hitch_to_the_root() {
    let (desk, mut pause) = (Desk::faulty(), Pause::default());
    (pause.start_ns, pause.present_ns) = (vsync_ns(10), vsync_ns(70));
    let (trace, pauses) = (desk.record(), [Finding::Pause(pause)]);
    std::fs::write(
        trace.path("trace.pftrace"),
        causes::render("perfetto", &desk.events(), &pauses),
    )
    .unwrap();
    let import = Import::read(&trace);

    let mut ends: BTreeMap<u64, Vec<&str>> = BTreeMap::new();
    for slice in &import.slices {
        for flow in items(&slice.fields["flow_ids"]) {
            ends.entry(number(flow)).or_default().push(&slice.track);
        }
    }
    let (game, compositor) = ("game/render 211", "compositor/render 110");
    let fonts = "font-service/scanner 987";
    assert_eq!(
        ends.into_values().collect::<Vec<_>>(),
        [
            [game, "Hitches"],
            [game, "Hitches"],
            [game, fonts],
            [compositor, "Hitches"],
            [compositor, "backup/gzip 910"],
            [game, "Hitches"]
        ]
    );
    let root = import.on(fonts)[0];
    assert_eq!(root.fields["name"], "running in rescan");
    assert_has(&root.fields.to_string(), "rescan ← serve ← main");
    assert_eq!(
        (root.start_ns, root.end_ns),
        (
            vsync_ns(230) - 15 * causes::LINK_LAG_NS,
            vsync_ns(234) - 17 * causes::LINK_LAG_NS
        )
    );
    let pause = import.on("Pauses")[0];
    assert_eq!((pause.start_ns, pause.end_ns), (vsync_ns(10), vsync_ns(70)));
}

/// The recordings that the project keeps from its lab.
fn lab_recordings() -> Vec<Trace> {
    let entries = std::fs::read_dir(package().join("../tests/recordings")).unwrap();
    let paths = entries.map(|entry| entry.unwrap().path());
    let recordings =
        paths.filter(|path| !path.is_symlink() && path.extension().is_some_and(|it| it == "ftr"));
    let traces = recordings.map(|path| {
        let trace = Trace(tempfile::tempdir().unwrap());
        std::fs::copy(path, trace.path("trace.ftr")).unwrap();
        trace
    });
    let traces: Vec<Trace> = traces.collect();
    assert!(!traces.is_empty());
    traces
}

#[test]
fn recordings_from_the_lab_import_with_every_arrow() {
    for trace in lab_recordings() {
        let frames = trace.frames("");
        let is_app = |frame: &&Value| frame["role"] == "app" && frame["cursor_only"] == false;
        let is_shown = |frame: &&Value| frame["kind"] == "display" || !frame["shown_by"].is_null();
        assert_eq!(
            Import::of(&trace, "").flows.len(),
            frames.iter().filter(is_app).filter(is_shown).count()
        );
    }
}

#[test]
fn an_empty_capture_imports_and_says_so() {
    let import = Import::of(&desk::record(&desk::preamble()), "");
    assert_has(
        &import.on("Warnings")[0].fields.to_string(),
        "cannot see any display",
    );
}
