//! Plugs in a mouse, a touchpad and a touchscreen, and makes gestures on them.
//!
//! Prints one line per gesture: its name, then the time in nanoseconds of each of its reports.

use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use evdev::uinput::VirtualDevice;
use evdev::{
    AbsoluteAxisCode as Abs, AbsoluteAxisEvent, InputEvent, KeyCode, KeyEvent, PropType,
    RelativeAxisCode as Rel, RelativeAxisEvent,
};
use frametrace_tests::clock::now_ns;
use frametrace_tests::uinput::Layout;

/// Both surfaces are 100 mm square.
const SURFACE_UNITS: i32 = 4000;
const UNITS_PER_MM: i32 = 40;
const TOUCH_AXES: [(Abs, i32, i32); 6] = [
    (Abs::ABS_X, SURFACE_UNITS, UNITS_PER_MM),
    (Abs::ABS_Y, SURFACE_UNITS, UNITS_PER_MM),
    (Abs::ABS_MT_SLOT, 1, 0),
    (Abs::ABS_MT_POSITION_X, SURFACE_UNITS, UNITS_PER_MM),
    (Abs::ABS_MT_POSITION_Y, SURFACE_UNITS, UNITS_PER_MM),
    (Abs::ABS_MT_TRACKING_ID, 65535, 0),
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
struct HandArgs {
    gestures: Vec<Gesture>,
    /// The rest after each gesture
    #[arg(long, default_value_t = 1500)]
    rest_ms: u64,
}

struct Hand {
    mouse: VirtualDevice,
    touchpad: VirtualDevice,
    touchscreen: VirtualDevice,
}

fn main() -> anyhow::Result<()> {
    let args = HandArgs::parse();
    let mut hand = Hand {
        mouse: Layout {
            name: "Lab mouse",
            keys: &[KeyCode::BTN_LEFT, KeyCode::BTN_RIGHT],
            relative_axes: &[Rel::REL_X, Rel::REL_Y, Rel::REL_WHEEL],
            ..Layout::default()
        }
        .plug_in()?,
        touchpad: plug_in_touchpad()?,
        touchscreen: Layout {
            name: "Lab touchscreen",
            properties: &[PropType::DIRECT],
            keys: &[KeyCode::BTN_TOUCH],
            absolute_axes: &TOUCH_AXES,
            ..Layout::default()
        }
        .plug_in()?,
    };
    sleep(SETTLE);
    // Into the top left corner, wherever the pointer was, and from there into the window.
    for step in [-4000, 200] {
        let motion = [
            *RelativeAxisEvent::new(Rel::REL_X, step),
            *RelativeAxisEvent::new(Rel::REL_Y, step),
        ];
        hand.mouse.emit(&motion)?;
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

fn plug_in_touchpad() -> anyhow::Result<VirtualDevice> {
    Layout {
        name: "Lab touchpad",
        properties: &[PropType::POINTER, PropType::BUTTONPAD],
        keys: &[
            KeyCode::BTN_LEFT,
            KeyCode::BTN_TOOL_FINGER,
            KeyCode::BTN_TOUCH,
            KeyCode::BTN_TOOL_DOUBLETAP,
        ],
        absolute_axes: &TOUCH_AXES,
        ..Layout::default()
    }
    .plug_in()
}

type Report = Vec<InputEvent>;

impl Hand {
    fn perform(&mut self, gesture: Gesture) -> anyhow::Result<Vec<u64>> {
        let steady = |interval: Duration| move |index| interval * index;
        match gesture {
            Gesture::Clicks => {
                let clicks = vec![vec![*RelativeAxisEvent::new(Rel::REL_WHEEL, -1)]; 10];
                let uneven = |index: u32| Duration::from_millis((index * (50 + 7 * index)).into());
                play(&mut self.mouse, &clicks, uneven)
            }
            Gesture::Wiggle => {
                let step = |index: i32| {
                    vec![*RelativeAxisEvent::new(
                        Rel::REL_X,
                        if index < 250 { 1 } else { -1 },
                    )]
                };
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
            events.push(*AbsoluteAxisEvent::new(Abs::ABS_MT_SLOT, finger));
            if lands || lifts {
                events.push(*AbsoluteAxisEvent::new(
                    Abs::ABS_MT_TRACKING_ID,
                    if lifts { -1 } else { finger },
                ));
            }
            if !lifts {
                events.extend([
                    *AbsoluteAxisEvent::new(Abs::ABS_MT_POSITION_X, x),
                    *AbsoluteAxisEvent::new(Abs::ABS_MT_POSITION_Y, y),
                ]);
            }
            if finger == 0 && !lifts {
                events.extend([
                    *AbsoluteAxisEvent::new(Abs::ABS_X, x),
                    *AbsoluteAxisEvent::new(Abs::ABS_Y, y),
                ]);
            }
        }
        let down = i32::from(!lifts);
        events.extend([
            *KeyEvent::new(KeyCode::BTN_TOUCH, down),
            *KeyEvent::new(KeyCode::BTN_TOOL_DOUBLETAP, down),
        ]);
        events
    };
    (0..=steps + 1).map(report).collect()
}

/// Sends each report at its offset from now, and returns when each was sent.
fn play(
    device: &mut VirtualDevice,
    reports: &[Report],
    offset: impl Fn(u32) -> Duration,
) -> anyhow::Result<Vec<u64>> {
    let start = Instant::now();
    let mut times_ns = Vec::new();
    for (index, report) in (0..).zip(reports) {
        sleep(offset(index).saturating_sub(start.elapsed()));
        times_ns.push(now_ns());
        device.emit(report)?;
    }
    Ok(times_ns)
}
