//! A Wayland client that animates for a moment and then misbehaves. It prints its pid.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use frametrace_tests::player::Screen;
use frametrace_tests::wayland::{Connection, RawWindow, request};

#[derive(Clone, Copy, Parser)]
enum Misdeed {
    /// Write random bytes
    Nonsense,
    /// Commit thousands of times a second
    Flood,
    /// Put a buffer on each of thousands of surfaces
    Surfaces,
    /// Die halfway through a commit message
    Die,
}

fn main() -> Result<()> {
    let misdeed = Misdeed::parse();
    println!("{}", std::process::id());
    let mut window = RawWindow::open(Connection::open()?)?;
    for _ in 0..20 {
        window.next_buffer()?;
        window.post(None)?;
        window.await_turn()?;
    }
    let (connection, surface, buffer) = window.parts();
    match misdeed {
        Misdeed::Nonsense => {
            let mut noise = [0; 1000];
            fastrand::Rng::with_seed(1).fill(&mut noise);
            connection.send_raw(&noise);
            connection.flush()?;
            sleep(Duration::from_millis(100));
            Ok(())
        }
        Misdeed::Flood => in_batches(connection, 8000, |connection| {
            connection.attach(surface, buffer);
            connection.send(surface, request::SURFACE_COMMIT, &[]);
        }),
        Misdeed::Surfaces => {
            let compositor = connection.bind("wl_compositor", 4)?;
            in_batches(connection, 3000, |connection| {
                let opcode = request::COMPOSITOR_CREATE_SURFACE;
                let surface = connection.create(compositor, opcode, &[]);
                connection.attach(surface, buffer);
                connection.send(surface, request::SURFACE_COMMIT, &[]);
            })
        }
        Misdeed::Die => {
            connection.attach(surface, buffer);
            connection.send_raw(&surface.to_ne_bytes());
            connection.flush()?;
            let this = rustix::process::getpid();
            Ok(rustix::process::kill_process(
                this,
                rustix::process::Signal::KILL,
            )?)
        }
    }
}

/// Slowly enough that the compositor keeps up, so that other clients' frames stay punctual.
fn in_batches(
    connection: &mut Connection,
    count: u32,
    act: impl Fn(&mut Connection),
) -> Result<()> {
    const BATCH: u32 = 20;
    for _ in 0..count / BATCH {
        (0..BATCH).for_each(|_| act(connection));
        connection.receive(Some(Duration::ZERO))?;
        connection.flush()?;
        sleep(Duration::from_millis(2));
    }
    Ok(())
}
