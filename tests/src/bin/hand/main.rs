//! Plugs in a mouse, a touchpad and a touchscreen, and makes gestures on them.
//!
//! Prints one line per gesture: its name, then the time in nanoseconds of each of its reports.

mod uinput;

use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use frametrace_tests::clock::now_ns;
use uinput::{Device, EV_ABS, EV_KEY, EV_REL, Layout};

const BTN_LEFT: u16 = 0x110;
const BTN_RIGHT: u16 = 0x111;
const BTN_TOOL_FINGER: u16 = 0x145;
const BTN_TOUCH: u16 = 0x14a;
const BTN_TOOL_DOUBLETAP: u16 = 0x14d;
const REL_X: u16 = 0;
const REL_Y: u16 = 1;
const REL_WHEEL: u16 = 8;
const ABS_X: u16 = 0;
const ABS_Y: u16 = 1;
const ABS_MT_SLOT: u16 = 0x2f;
const ABS_MT_POSITION_X: u16 = 0x35;
const ABS_MT_POSITION_Y: u16 = 0x36;
const ABS_MT_TRACKING_ID: u16 = 0x39;
const PROP_POINTER: u16 = 0;
const PROP_DIRECT: u16 = 1;
const PROP_BUTTONPAD: u16 = 2;

/// Both surfaces are 100 mm square.
const SURFACE_UNITS: i32 = 4000;
const UNITS_PER_MM: i32 = 40;
const TOUCH_AXES: [(u16, i32, i32); 6] = [
    (ABS_X, SURFACE_UNITS, UNITS_PER_MM),
    (ABS_Y, SURFACE_UNITS, UNITS_PER_MM),
    (ABS_MT_SLOT, 1, 0),
    (ABS_MT_POSITION_X, SURFACE_UNITS, UNITS_PER_MM),
    (ABS_MT_POSITION_Y, SURFACE_UNITS, UNITS_PER_MM),
    (ABS_MT_TRACKING_ID, 65535, 0),
];
const TOUCH_INTERVAL: Duration = Duration::from_millis(7);
/// For udev and the compositor to notice a device.
const SETTLE: Duration = Duration::from_millis(1500);

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Gesture {
    /// Ten wheel clicks at uneven intervals
    Clicks,
    /// Two fingers at 80 mm/s on the touchpad, lifted in motion
    Swipe,
    /// Two fingers at 7 mm/s on a touchpad that reports at 35 Hz
    Creep,
    /// One finger at 80 mm/s on the touchscreen, lifted in motion
    Drag,
    /// The mouse moves for half a second
    Wiggle,
    /// The touchpad is unplugged in mid-swipe, and plugged in again
    Unplug,
}

#[derive(Parser)]
struct Args {
    gestures: Vec<Gesture>,
    /// The rest after each gesture
    #[arg(long, default_value_t = 1500)]
    rest_ms: u64,
}

struct Hand {
    mouse: Device,
    touchpad: Device,
    touchscreen: Device,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut hand = Hand {
        mouse: Device::plug_in(&Layout {
            name: "Lab mouse",
            keys: &[BTN_LEFT, BTN_RIGHT],
            relative_axes: &[REL_X, REL_Y, REL_WHEEL],
            ..Layout::default()
        })?,
        touchpad: plug_in_touchpad()?,
        touchscreen: Device::plug_in(&Layout {
            name: "Lab touchscreen",
            properties: &[PROP_DIRECT],
            keys: &[BTN_TOUCH],
            absolute_axes: &TOUCH_AXES,
            ..Layout::default()
        })?,
    };
    sleep(SETTLE);
    // Into the top left corner, wherever the pointer was, and from there into the window.
    for step in [-4000, 200] {
        let motion = [(EV_REL, REL_X, step), (EV_REL, REL_Y, step)];
        hand.mouse.report(&motion)?;
        sleep(Duration::from_millis(400));
    }
    for gesture in args.gestures {
        let times_ns = hand.perform(gesture)?;
        let times_ns: Vec<String> = times_ns.iter().map(u64::to_string).collect();
        println!("{gesture:?} {}", times_ns.join(" "));
        sleep(Duration::from_millis(args.rest_ms));
    }
    Ok(())
}

fn plug_in_touchpad() -> anyhow::Result<Device> {
    Device::plug_in(&Layout {
        name: "Lab touchpad",
        properties: &[PROP_POINTER, PROP_BUTTONPAD],
        keys: &[BTN_LEFT, BTN_TOOL_FINGER, BTN_TOUCH, BTN_TOOL_DOUBLETAP],
        absolute_axes: &TOUCH_AXES,
        ..Layout::default()
    })
}

type Report = Vec<(u16, u16, i32)>;

impl Hand {
    fn perform(&mut self, gesture: Gesture) -> anyhow::Result<Vec<u64>> {
        let steady = |interval: Duration| move |index| interval * index;
        match gesture {
            Gesture::Clicks => {
                let clicks = vec![vec![(EV_REL, REL_WHEEL, -1)]; 10];
                let uneven = |index: u32| Duration::from_millis((index * (50 + 7 * index)).into());
                play(&mut self.mouse, &clicks, uneven)
            }
            Gesture::Wiggle => {
                let step = |index: i32| vec![(EV_REL, REL_X, if index < 250 { 1 } else { -1 })];
                let steps: Vec<Report> = (0..500).map(step).collect();
                play(&mut self.mouse, &steps, steady(Duration::from_millis(1)))
            }
            Gesture::Swipe => play(
                &mut self.touchpad,
                &stroke(2, 120, 22),
                steady(TOUCH_INTERVAL),
            ),
            Gesture::Creep => play(
                &mut self.touchpad,
                &stroke(2, 60, 8),
                steady(TOUCH_INTERVAL * 4),
            ),
            Gesture::Drag => play(
                &mut self.touchscreen,
                &stroke(1, 120, 22),
                steady(TOUCH_INTERVAL),
            ),
            Gesture::Unplug => {
                let half = &stroke(2, 120, 22)[..60];
                let times_ns = play(&mut self.touchpad, half, steady(TOUCH_INTERVAL))?;
                self.touchpad = plug_in_touchpad()?;
                sleep(SETTLE);
                Ok(times_ns)
            }
        }
    }
}

/// Fingers that land, move up by `step` units in each report, and lift.
fn stroke(fingers: i32, steps: i32, step: i32) -> Vec<Report> {
    let report = |index: i32| {
        let (lands, lifts) = (index == 0, index > steps);
        let y = SURFACE_UNITS * 4 / 5 - index * step;
        let mut events = Report::new();
        for finger in 0..fingers {
            let x = SURFACE_UNITS * 2 / 5 + finger * 15 * UNITS_PER_MM;
            events.push((EV_ABS, ABS_MT_SLOT, finger));
            if lands || lifts {
                events.push((EV_ABS, ABS_MT_TRACKING_ID, if lifts { -1 } else { finger }));
            }
            if !lifts {
                events.extend([
                    (EV_ABS, ABS_MT_POSITION_X, x),
                    (EV_ABS, ABS_MT_POSITION_Y, y),
                ]);
            }
            if finger == 0 && !lifts {
                events.extend([(EV_ABS, ABS_X, x), (EV_ABS, ABS_Y, y)]);
            }
        }
        let down = i32::from(!lifts);
        events.extend([
            (EV_KEY, BTN_TOUCH, down),
            (EV_KEY, BTN_TOOL_DOUBLETAP, down),
        ]);
        events
    };
    (0..=steps + 1).map(report).collect()
}

/// Sends each report at its offset from now, and returns when each was sent.
fn play(
    device: &mut Device,
    reports: &[Report],
    offset: impl Fn(u32) -> Duration,
) -> anyhow::Result<Vec<u64>> {
    let start = Instant::now();
    let mut times_ns = Vec::new();
    for (index, report) in (0..).zip(reports) {
        sleep(offset(index).saturating_sub(start.elapsed()));
        times_ns.push(now_ns());
        device.report(report)?;
    }
    Ok(times_ns)
}
