//! Plugs in a mouse and a keyboard and uses them, giving the injector its orders on the way.
//!
//! The order goes to `/tmp/fault` just before the press that is to be handled slowly.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::Parser;
use evdev::uinput::VirtualDevice;
use evdev::{KeyCode, KeyEvent, RelativeAxisCode as Rel, RelativeAxisEvent};
use frametrace_tests::uinput::Layout;

const ORDER: &str = "/tmp/fault";
/// For udev and the compositor to notice a device.
const SETTLE: Duration = Duration::from_millis(1500);
const HELD: Duration = Duration::from_millis(60);
/// After a fault has ended, so that the next is another.
const RECOVERY: Duration = Duration::from_millis(700);

#[derive(Parser)]
struct ProdArgs {
    /// `click`, `key`, `enter`, `wheel`, `move` or `rest:MS`. A press may have an order, as in `key:spin:600`,
    /// whose end is waited for unless it ends in `:go`
    steps: Vec<String>,
    /// Where the pointer goes first, from the top left corner
    #[arg(long, num_args = 2, default_values_t = [60, 60])]
    at: Vec<i32>,
}

fn tap(device: &mut VirtualDevice, key: KeyCode) -> anyhow::Result<()> {
    device.emit(&[*KeyEvent::new(key, 1)])?;
    sleep(HELD);
    Ok(device.emit(&[*KeyEvent::new(key, 0)])?)
}

fn shift(mouse: &mut VirtualDevice, [x, y]: [i32; 2]) -> anyhow::Result<()> {
    let motion = [(Rel::REL_X, x), (Rel::REL_Y, y)];
    Ok(mouse.emit(&motion.map(|(axis, by)| *RelativeAxisEvent::new(axis, by)))?)
}

fn main() -> anyhow::Result<()> {
    let args = ProdArgs::parse();
    let mut mouse = Layout {
        name: "Lab mouse",
        keys: &[KeyCode::BTN_LEFT, KeyCode::BTN_RIGHT],
        relative_axes: &[Rel::REL_X, Rel::REL_Y, Rel::REL_WHEEL],
        ..Layout::default()
    }
    .plug_in()?;
    let mut keyboard = Layout {
        name: "Lab keyboard",
        keys: &Vec::from_iter((1..100).map(KeyCode::new)),
        ..Layout::default()
    }
    .plug_in()?;
    sleep(SETTLE);
    for by in [[-4000, -4000], [args.at[0], args.at[1]]] {
        shift(&mut mouse, by)?;
        sleep(Duration::from_millis(400));
    }
    let mut random = fastrand::Rng::with_seed(1);
    for step in &args.steps {
        let words = Vec::from_iter(step.split(':'));
        let length = |text: &str| {
            let length_ms = text.parse().with_context(|| format!("{step} has no time"));
            length_ms.map(Duration::from_millis)
        };
        if let [_, fault, length_ms, ..] = words[..] {
            fs::write(ORDER, format!("{fault} {length_ms}"))?;
        }
        match words[..] {
            ["click", ..] => tap(&mut mouse, KeyCode::BTN_LEFT)?,
            ["key", ..] => tap(&mut keyboard, KeyCode::KEY_X)?,
            ["enter"] => tap(&mut keyboard, KeyCode::KEY_ENTER)?,
            ["wheel", ..] => mouse.emit(&[*RelativeAxisEvent::new(Rel::REL_WHEEL, -1)])?,
            ["move"] => {
                for by in [[1, 0], [-1, 0]].repeat(15) {
                    shift(&mut mouse, by)?;
                    sleep(Duration::from_millis(8));
                }
            }
            ["rest", length_ms] => sleep(length(length_ms)?),
            _ => bail!("{step} is no step"),
        }
        sleep(Duration::from_millis(random.u64(60..300)));
        if let [_, _, length_ms] = words[..] {
            sleep(length(length_ms)? + RECOVERY);
            ensure!(!fs::exists(ORDER)?, "no program took the order of {step}");
        }
    }
    Ok(())
}
