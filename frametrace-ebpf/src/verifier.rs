//! What code needs to pass the kernel's verifier. On the host, the plain equivalents.

/// Hides a value's origin from the compiler, so that the checks on it stay for the verifier.
#[cfg(target_arch = "bpf")]
#[inline(always)]
pub fn opaque(mut value: u64) -> u64 {
    // SAFETY: the instruction changes nothing.
    unsafe { core::arch::asm!("{0} = {0}", inout(reg) value, options(nomem, nostack)) };
    value
}

/// Calls `step` with 0, 1, … until it returns false, at most `limit` times.
#[cfg(target_arch = "bpf")]
#[inline(always)]
pub fn repeat<F: FnMut(u32) -> bool>(limit: u32, mut step: F) {
    extern "C" fn callback<F: FnMut(u32) -> bool>(index: u32, step: &mut F) -> u64 {
        u64::from(!step(index))
    }
    // SAFETY: the helper calls `callback` with the pointer to `step`, and only before it returns.
    unsafe {
        aya_ebpf::helpers::generated::bpf_loop(
            limit,
            callback::<F> as *mut core::ffi::c_void,
            (&raw mut step).cast(),
            0,
        )
    };
}

#[cfg(not(target_arch = "bpf"))]
pub fn opaque(value: u64) -> u64 {
    value
}

#[cfg(not(target_arch = "bpf"))]
pub fn repeat<F: FnMut(u32) -> bool>(limit: u32, step: F) {
    (0..limit).all(step);
}

/// What a function that is [verified apart](apart) may take: a number, or a reference to plain data.
pub trait Argument: Sized {
    type Raw;
    fn lower(self) -> Self::Raw;
    /// # Safety
    /// `raw` is what [`Argument::lower`] gave. The verifier wants a pointer tested all the same.
    unsafe fn raise(raw: Self::Raw) -> Option<Self>;
}

/// What such a function may give.
pub trait Outcome {
    fn into_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $from_word:expr),*) => {$(
        impl Argument for $type {
            type Raw = u64;
            #[inline(always)]
            fn lower(self) -> u64 {
                self.into()
            }
            #[inline(always)]
            unsafe fn raise(raw: u64) -> Option<Self> {
                Some($from_word(raw))
            }
        }

        impl Outcome for $type {
            #[inline(always)]
            fn into_word(self) -> u64 {
                self.into()
            }
            #[inline(always)]
            fn from_word(word: u64) -> Self {
                $from_word(word)
            }
        }
    )*};
}
numbers!(u64: |word| word, u32: |word| word as u32, bool: |word| word != 0);

impl<T> Argument for &mut T {
    type Raw = *mut T;
    #[inline(always)]
    fn lower(self) -> *mut T {
        self
    }
    #[inline(always)]
    unsafe fn raise(raw: *mut T) -> Option<Self> {
        // SAFETY: it is the reference that was lowered.
        unsafe { raw.as_mut() }
    }
}

/// A number that is not 0, or nothing.
impl Outcome for Option<u64> {
    #[inline(always)]
    fn into_word(self) -> u64 {
        self.unwrap_or(0)
    }
    #[inline(always)]
    fn from_word(word: u64) -> Self {
        (word != 0).then_some(word)
    }
}

impl Outcome for Option<()> {
    #[inline(always)]
    fn into_word(self) -> u64 {
        self.is_some().into()
    }
    #[inline(always)]
    fn from_word(word: u64) -> Self {
        (word != 0).then_some(())
    }
}

impl Outcome for () {
    #[inline(always)]
    fn into_word(self) -> u64 {
        0
    }
    #[inline(always)]
    fn from_word(_: u64) {}
}

/// Declares functions that the kernel verifies once, knowing nothing of their arguments.
///
/// It does so for a function with a symbol of its own. Any other it verifies again for each way of
/// reaching it, and start-up is mostly that. Calls and loops nest eight deep at most, with 512
/// bytes of stack in all. rustfmt takes an `impl` for a type, and leaves it as it is, unless it has a doc comment.
#[macro_export]
macro_rules! apart {
    ($(#[$about:meta])+ impl $owner:ty {$($(#[$doc:meta])* $visibility:vis fn $name:ident(&mut $this:ident $(, $argument:ident: $type:ty)* $(,)?) $(-> $outcome:ty)? $body:block)+}) => {
        $(#[$about])+
        impl $owner {$(
            $(#[$doc])*
            #[inline(always)]
            $visibility fn $name(&mut $this $(, $argument: $type)*) $(-> $outcome)? {
                trait Body {
                    fn body(&mut self $(, $argument: $type)*) $(-> $outcome)?;
                }
                impl Body for $owner {
                    #[inline(always)]
                    fn body(&mut $this $(, $argument: $type)*) $(-> $outcome)? $body
                }
                $crate::apart!(fn $name(owner: &mut $owner $(, $argument: $type)*) $(-> $outcome)? {
                    owner.body($($argument),*)
                });
                $name($this $(, $argument)*)
            }
        )+}
    };
    ($($(#[$doc:meta])* $visibility:vis fn $name:ident($($argument:ident: $type:ty),* $(,)?) $(-> $outcome:ty)? $body:block)+) => {$(
        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name($($argument: $type),*) $(-> $outcome)? {
            use $crate::verifier::{Argument, Outcome};

            #[inline(always)]
            fn body($($argument: $type),*) $(-> $outcome)? $body

            {
                // It has the same name, which profiles show.
                #[cfg_attr(target_arch = "bpf", unsafe(export_name = concat!(module_path!(), "::", stringify!($name))))]
                #[inline(never)]
                extern "C" fn $name($($argument: <$type as Argument>::Raw),*) -> u64 {
                    $(
                        // SAFETY: it is lowered below.
                        let Some($argument) = (unsafe { Argument::raise($argument) }) else {
                            return 0;
                        };
                    )*
                    body($($argument),*).into_word()
                }
                Outcome::from_word($crate::verifier::opaque($name($($argument.lower()),*)))
            }
        }
    )+};
}
