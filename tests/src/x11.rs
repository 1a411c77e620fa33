//! A small animated X11 window.

use std::fs::File;
use std::os::fd::{BorrowedFd, OwnedFd};

use anyhow::{Result, bail, ensure};
use x11rb::connection::Connection;
use x11rb::protocol::Event;
use x11rb::protocol::present::{self, CompleteMode, ConnectionExt as _};
use x11rb::protocol::shm::ConnectionExt as _;
use x11rb::protocol::xproto::{
    AtomEnum, ConnectionExt as _, CreateGCAux, CreateWindowAux, EventMask, ImageFormat, PropMode,
    WindowClass,
};
use x11rb::rust_connection::RustConnection;
use x11rb::wrapper::ConnectionExt as _;
use x11rb::{COPY_FROM_PARENT, NONE};

use crate::player::Screen;
use crate::truth::Shown;

const PERIOD_NS: u64 = 16_666_667;
const PIXMAPS: usize = 4;
const DEPTH: u8 = 24;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Posting {
    /// PresentPixmap, one frame to a refresh
    Present,
    /// PresentPixmap, without waiting for the vblank
    Async,
    /// ShmPutImage and a round trip, as SDL and llvmpipe do
    Shm,
    /// PutImage in two strips, and a round trip
    Image,
}

#[derive(Clone, clap::Args)]
pub struct X11WindowArgs {
    /// Pace any but `present` with rate= or nap=; their truth has no present times
    #[arg(long, default_value = "present")]
    posting: Posting,
    /// The window's width and height in pixels
    #[arg(long, default_value_t = 64)]
    side: u16,
    #[arg(long, default_value = "lab")]
    title: String,
    /// The bytes of its pixels, over and over
    #[arg(long, default_value = "\x40\x60\x20\x7f")]
    pixels: String,
    /// End with bytes that are no request
    #[arg(long)]
    nonsense: bool,
}

pub struct X11Window {
    args: X11WindowArgs,
    connection: RustConnection,
    window: u32,
    context: u32,
    segment: u32,
    pixels: Vec<u8>,
    /// And whether the server holds each.
    pixmaps: Vec<(u32, bool)>,
    back: usize,
    incomplete: u32,
    shown: Vec<Option<Shown>>,
}

impl X11Window {
    pub fn open(args: &X11WindowArgs) -> Result<X11Window> {
        let (connection, screen) = RustConnection::connect(None)?;
        let root = connection.setup().roots[screen].root;
        let [window, context, segment, events] = [(); 4].map(|()| connection.generate_id());
        let (window, context, segment, side) = (window?, context?, segment?, args.side);
        let class = WindowClass::INPUT_OUTPUT;
        let attributes =
            CreateWindowAux::new().event_mask(EventMask::EXPOSURE | EventMask::KEY_PRESS);
        connection.create_window(
            DEPTH,
            window,
            root,
            0,
            0,
            side,
            side,
            0,
            class,
            COPY_FROM_PARENT,
            &attributes,
        )?;
        let (name, title) = (AtomEnum::WM_NAME, args.title.as_bytes());
        connection.change_property8(PropMode::REPLACE, window, name, AtomEnum::STRING, title)?;
        connection.create_gc(context, window, &CreateGCAux::new().graphics_exposures(0))?;
        let mask = present::EventMask::COMPLETE_NOTIFY | present::EventMask::IDLE_NOTIFY;
        connection.present_select_input(events?, window, mask)?;

        let bytes = usize::from(side).pow(2) * 4;
        let pixels = Vec::from_iter(args.pixels.bytes().cycle().take(bytes));
        let mut memory = File::from(rustix::fs::memfd_create(
            "pixels",
            rustix::fs::MemfdFlags::CLOEXEC,
        )?);
        std::io::Write::write_all(&mut memory, &pixels)?;
        connection.shm_attach_fd(segment, memory, true)?;
        let mut pixmaps = Vec::new();
        for _ in 0..PIXMAPS {
            let pixmap = connection.generate_id()?;
            connection.create_pixmap(DEPTH, pixmap, window, side, side)?;
            connection.put_image(
                ImageFormat::Z_PIXMAP,
                pixmap,
                context,
                side,
                side,
                0,
                0,
                0,
                DEPTH,
                &pixels,
            )?;
            pixmaps.push((pixmap, false));
        }
        connection.map_window(window)?;
        connection.flush()?;
        while !matches!(connection.wait_for_event()?, Event::Expose(_)) {}
        Ok(X11Window {
            args: args.clone(),
            connection,
            window,
            context,
            segment,
            pixels,
            pixmaps,
            back: 0,
            incomplete: 0,
            shown: Vec::new(),
        })
    }

    fn handle(&mut self, event: Event) -> Result<()> {
        match event {
            Event::PresentCompleteNotify(complete) => {
                self.incomplete -= 1;
                let is_timed = self.follows_display() && complete.mode != CompleteMode::SKIP;
                self.shown[complete.serial as usize] = is_timed.then_some(Shown {
                    present_ns: complete.ust * 1000,
                    sequence: 0,
                    period_ns: PERIOD_NS,
                });
            }
            Event::PresentIdleNotify(idle) => {
                let pixmaps = self.pixmaps.iter_mut();
                pixmaps
                    .filter(|it| it.0 == idle.pixmap)
                    .for_each(|it| it.1 = false);
            }
            // X11 numbers the kernel's keys from 8.
            Event::KeyPress(press) => println!("{}", press.detail - 8),
            Event::Error(error) => bail!("the server refused a request: {error:?}"),
            _ => {}
        }
        Ok(())
    }

    fn wait_until(&mut self, is_done: impl Fn(&X11Window) -> bool) -> Result<()> {
        while let Some(event) = self.connection.poll_for_event()? {
            self.handle(event)?;
        }
        while !is_done(self) {
            self.handle(self.connection.wait_for_event()?)?;
        }
        Ok(())
    }

    fn present(&mut self, options: present::Option) -> Result<()> {
        let (pixmap, serial) = (self.pixmaps[self.back].0, self.shown.len() as u32 - 1);
        (self.pixmaps[self.back].1, self.incomplete) = (true, self.incomplete + 1);
        let (window, options) = (self.window, options.into());
        self.connection.present_pixmap(
            window,
            pixmap,
            serial,
            NONE,
            NONE,
            0,
            0,
            NONE,
            NONE,
            NONE,
            options,
            0,
            0,
            0,
            &[],
        )?;
        Ok(self.connection.flush()?)
    }
}

impl Screen for X11Window {
    fn period_ns(&self) -> u64 {
        PERIOD_NS
    }

    fn await_turn(&mut self) -> Result<()> {
        if self.follows_display() && self.incomplete > 0 {
            self.wait_until(|window| window.incomplete == 0)?;
        }
        Ok(())
    }

    fn next_buffer(&mut self) -> Result<Option<BorrowedFd<'_>>> {
        let free = |window: &X11Window| window.pixmaps.iter().position(|(_, is_held)| !is_held);
        self.wait_until(|window| free(window).is_some())?;
        self.back = free(self).unwrap_or(0);
        Ok(None)
    }

    fn post(&mut self, in_fence: Option<OwnedFd>) -> Result<()> {
        ensure!(in_fence.is_none(), "the client takes no explicit fence");
        self.shown.push(None);
        let (window, context, side) = (self.window, self.context, self.args.side);
        let (connection, format) = (&self.connection, ImageFormat::Z_PIXMAP);
        match self.args.posting {
            Posting::Present => return self.present(present::Option::NONE),
            Posting::Async => return self.present(present::Option::ASYNC),
            Posting::Shm => {
                let format = format.into();
                connection.shm_put_image(
                    window,
                    context,
                    side,
                    side,
                    0,
                    0,
                    side,
                    side,
                    0,
                    0,
                    DEPTH,
                    format,
                    false,
                    self.segment,
                    0,
                )?;
            }
            Posting::Image => {
                let (rows, strip) = (side / 2, &self.pixels[..self.pixels.len() / 2]);
                for top in [0, rows as i16] {
                    connection
                        .put_image(format, window, context, side, rows, 0, top, 0, DEPTH, strip)?;
                }
            }
        }
        Ok(connection.sync()?)
    }

    fn settle(&mut self) -> Result<()> {
        self.wait_until(|window| window.incomplete == 0)?;
        // A window that closes at once may take its last frame with it.
        crate::clock::rest_until(crate::clock::now_ns() + 6 * PERIOD_NS);
        if self.args.nonsense {
            let mut noise = [0; 1000];
            fastrand::Rng::with_seed(1).fill(&mut noise[4..]);
            rustix::io::write(self.connection.stream(), &noise)?;
        }
        Ok(())
    }

    fn shown(&self) -> &[Option<Shown>] {
        &self.shown
    }

    fn follows_display(&self) -> bool {
        self.args.posting == Posting::Present
    }
}
