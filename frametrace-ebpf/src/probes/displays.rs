//! The table of displays, and the commits that each is waiting to complete.

use aya_ebpf::macros::map;
use aya_ebpf::maps::Array;
use frametrace_ebpf::apart;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::{self, display_flag};
use zerocopy::FromZeros;

use crate::kernel::{
    Address, Excerpt, follow, has_field, layout, offset, read, read_at, read_flag, read_text,
    repeat, value,
};
use crate::ring;

pub const MAX_DISPLAYS: u32 = 16;
/// KMS's masks have 32 bits.
pub const MAX_MODE_OBJECTS: u32 = 32;
const MODE_FLAG_INTERLACE: u32 = 1 << 4;
const CONNECTOR_WRITEBACK: u32 = 18;

/// A commit that has been accepted and has not completed.
#[repr(C)]
pub struct Pending {
    /// The `drm_pending_vblank_event` that will complete it; 0 if this place is free.
    pub event: Address,
    pub file: Address,
    pub state: Address,
    pub commit: u64,
    /// When it will have been in flight for a whole refresh.
    pub slow_from_ns: u64,
    pub fences_ready_ns: u64,
    pub programmed_ns: u64,
    /// The thread that takes it to the hardware, from `fences_ready_ns` on.
    pub worker_tid: u64,
    pub tid: u32,
    /// Of `commit_flag`.
    pub flags: u32,
}

#[repr(C)]
pub struct Display {
    /// 0 if this place, and every later one, is free.
    pub crtc: Address,
    pub device: Address,
    /// Its `drm_vblank_crtc`; 0 if the driver has no vblank.
    pub vblank: Address,
    /// The identifier of its latest commit. They rise by `MAX_DISPLAYS`.
    pub latest_commit: u64,
    pub period_ns: u64,
    /// If not 0, its driver has a vblank that never ticks, as DisplayLink's has.
    pub is_tickless: u64,
    pub id: u32,
    pub pipe: u32,
    pub variable_refresh: u32,
    /// If not 0, userspace has the display's description.
    pub described: u32,
    /// A blocking commit holds the CRTC's lock, so it can queue behind only one other.
    pub pending: [Pending; 2],
    /// Scratch space for a walk along a list; the CRTC's lock guards it.
    link: Address,
    description: record::Display,
}

#[map]
static DISPLAYS: Array<Display> = Array::with_max_entries(MAX_DISPLAYS, 0);

/// The first display in use that `matches`.
#[inline(always)]
pub fn find(mut matches: impl FnMut(&mut Display) -> bool) -> Option<&'static mut Display> {
    for place in 0..MAX_DISPLAYS {
        let display = value(DISPLAYS.get_ptr_mut(place)).filter(|display| display.crtc != 0)?;
        if matches(display) {
            return Some(display);
        }
    }
    None
}

/// Calls `visit` with every commit in flight.
#[inline(always)]
pub fn for_each_pending(mut visit: impl FnMut(u32, &mut Pending)) {
    repeat(MAX_DISPLAYS, move |place| {
        let Some(display) = value(DISPLAYS.get_ptr_mut(place)).filter(|it| it.crtc != 0) else {
            return false;
        };
        for pending in &mut display.pending {
            if pending.event != 0 {
                visit(display.id, pending);
            }
        }
        true
    });
}

#[inline(always)]
fn identifier(crtc: Address) -> u32 {
    let minor = follow(follow(crtc, Field::CrtcDevice), Field::DevicePrimary);
    (read::<u32>(minor, Field::MinorIndex) + 1) << 8 | read::<u32>(crtc, Field::CrtcIndex)
}

/// The display of a CRTC, which gets a place if it is new.
#[inline(always)]
pub fn of_crtc(crtc: Address) -> Option<&'static mut Display> {
    value(DISPLAYS.get_ptr_mut(place_of(crtc)))
}

apart!(
    /// [`MAX_DISPLAYS`] if there is no room.
    fn place_of(crtc: Address) -> u32 {
        let is_known = |place: &u32| DISPLAYS.get(*place).is_some_and(|it| it.crtc == crtc);
        (0..MAX_DISPLAYS)
            .find(is_known)
            .unwrap_or_else(|| admit(crtc))
    }

    fn admit(crtc: Address) -> u32 {
        let id = identifier(crtc);
        // A card that was removed leaves its place to the next card of that number.
        let is_free = |place: &u32| {
            DISPLAYS
                .get(*place)
                .is_some_and(|it| it.crtc == 0 || it.id == id)
        };
        let place = (0..MAX_DISPLAYS).find(is_free).unwrap_or(MAX_DISPLAYS);
        if let Some(display) = value(DISPLAYS.get_ptr_mut(place)) {
            (display.crtc, display.id, display.described) = (crtc, id, 0);
            display.is_tickless = 0;
            display.latest_commit = display.latest_commit.max(place.into());
        }
        place
    }

    /// The CRTC of `device` whose field at `field_offset` holds `wanted`; 0 if there is none.
    pub fn crtc_with(device: Address, field_offset: u64, wanted: u32) -> Address {
        let head = device + offset(Field::DeviceCrtcs);
        let mut link: Address = read_at(head);
        for _ in 0..MAX_DISPLAYS {
            if link == head || link == 0 {
                break;
            }
            let crtc = link - offset(Field::CrtcLink);
            if read_at::<u32>(crtc + field_offset) == wanted {
                return crtc;
            }
            link = read_at(link);
        }
        0
    }
);

/// Whether the CRTC is off only because its panel is refreshing itself.
#[inline(always)]
pub fn is_self_refreshing(state: Address) -> bool {
    has_field(Field::CrtcStateSelfRefresh) && read_flag(state, Field::CrtcStateSelfRefresh)
}

impl Display {
    /// Some drivers change the rate with no modeset, by the clock or by the blanking.
    #[inline(always)]
    pub fn has_timing_of(&self, state: &Excerpt<6>) -> bool {
        let at = |field| offset(Field::CrtcStateMode) + offset(field);
        let known = &self.description;
        let differences = (known.clock_khz ^ state.read_at::<u32>(at(Field::ModeClock)))
            | (known.lines ^ u32::from(state.read_at::<u16>(at(Field::ModeLines))))
            | (known.pixels_per_line
                ^ u32::from(state.read_at::<u16>(at(Field::ModePixelsPerLine))));
        differences == 0
    }

    #[inline(always)]
    pub fn is_active(&self) -> bool {
        self.description.flags & display_flag::ACTIVE != 0
    }

    #[inline(always)]
    pub fn has_never_ticked(&self) -> bool {
        read::<u64>(self.vblank, Field::VblankCount) | read::<u64>(self.vblank, Field::VblankTime)
            == 0
    }

    /// Tells userspace that the display has no vblank after all.
    #[inline(always)]
    pub fn give_up_on_vblank(&mut self, now_ns: u64) {
        self.vblank = 0;
        self.description.flags &= !display_flag::HAS_VBLANK;
        self.described = ring::send(now_ns, self.id, self.description).into();
    }

    #[inline(always)]
    fn describe_mode(&mut self, mode: Address, is_active: bool) {
        let description = &mut self.description;
        description.clock_khz = read(mode, Field::ModeClock);
        description.pixels_per_line = read::<u16>(mode, Field::ModePixelsPerLine).into();
        description.lines = read::<u16>(mode, Field::ModeLines).into();
        description.visible_lines = read::<u16>(mode, Field::ModeVisibleLines).into();
        let pixels = u64::from(description.pixels_per_line) * u64::from(description.lines);
        self.period_ns = pixels * 1_000_000 / u64::from(description.clock_khz | 1);
        if read::<u32>(mode, Field::ModeFlags) & MODE_FLAG_INTERLACE != 0 {
            description.flags |= display_flag::INTERLACED;
        }
        if is_active {
            description.flags |= display_flag::ACTIVE;
        }
    }

    /// A commit that only flips lists no connector, so this asks the device.
    #[inline(always)]
    fn name_connector(&mut self, state: Address) {
        self.link = read_at(self.device + offset(Field::DeviceConnectors));
        repeat(MAX_MODE_OBJECTS, move |_| {
            if self.link == self.device + offset(Field::DeviceConnectors) || self.link == 0 {
                return false;
            }
            let connector = self.link - offset(Field::ConnectorLink);
            self.link = read_at(self.link);
            let is_attached = if state == 0 {
                follow(
                    follow(connector, Field::ConnectorEncoder),
                    Field::EncoderCrtc,
                ) == self.crtc
            } else {
                let index = read::<u32>(connector, Field::ConnectorIndex) % MAX_MODE_OBJECTS;
                read::<u32>(state, Field::CrtcStateConnectorMask) >> index & 1 != 0
            };
            if !is_attached || read::<u32>(connector, Field::ConnectorType) == CONNECTOR_WRITEBACK {
                return true;
            }
            read_text(
                follow(connector, Field::ConnectorName),
                &mut self.description.connector,
            );
            false
        });
    }
}

impl Pending {
    /// Says that the commit will never complete.
    #[inline(always)]
    pub fn abort(&mut self, display: u32, now_ns: u64) {
        self.event = 0;
        ring::send(
            now_ns,
            display,
            record::CommitAbort {
                commit: self.commit,
            },
        );
    }
}

apart!(
    /// The rare part.
    impl Display {
        /// Tells userspace about the display as `state` has it, which is 0 without atomic modesetting.
        pub fn describe(&mut self, state: Address, now_ns: u64) {
            let crtc = self.crtc;
            self.id = identifier(crtc);
            self.pipe = self.id & 0xff;
            self.device = follow(crtc, Field::CrtcDevice);
            self.description.zero();

            let has_vblank = self.pipe < read(self.device, Field::DeviceVblankCount)
                && !(state != 0 && read_flag(state, Field::CrtcStateNoVblank));
            self.vblank = 0;
            if has_vblank {
                let first = follow(self.device, Field::DeviceVblanks);
                self.vblank = first + u64::from(self.pipe) * layout(Field::VblankSize);
                if self.is_tickless != 0 && self.has_never_ticked() {
                    self.vblank = 0;
                } else {
                    self.is_tickless = 0;
                    self.description.flags |= display_flag::HAS_VBLANK;
                }
            }
            if follow(
                follow(crtc, Field::CrtcHelpers),
                Field::CrtcHelpersScanoutPosition,
            ) != 0
            {
                self.description.flags |= display_flag::SCANOUT_POSITION;
            }
            if state == 0 {
                self.describe_mode(
                    crtc + offset(Field::CrtcMode),
                    read_flag(crtc, Field::CrtcEnabled),
                );
            } else {
                let is_active =
                    read_flag(state, Field::CrtcStateActive) | is_self_refreshing(state);
                self.describe_mode(state + offset(Field::CrtcStateMode), is_active);
                self.variable_refresh = read_flag(state, Field::CrtcStateVariableRefresh).into();
                self.description.flags |= self.variable_refresh * display_flag::VARIABLE_REFRESH;
            }
            let driver = follow(self.device, Field::DeviceDriver);
            read_text(
                follow(driver, Field::DriverName),
                &mut self.description.driver,
            );
            self.name_connector(state);
            self.described = ring::send(now_ns, self.id, self.description).into();
        }
    }
);
