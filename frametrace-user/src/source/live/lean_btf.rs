//! Keeps aya from parsing the kernel's BTF, which would be a quarter of start-up and 25 MB.

use std::thread;

use aya::{Btf, EbpfLoader};
use aya_obj::btf::{BtfType, Func, FuncLinkage};

/// aya's constructor parses the BTF unless it cannot open it, so it runs on a thread of its own that
/// may open no file. The rest of the process is not affected.
pub fn loader_without_btf<'a>() -> EbpfLoader<'a> {
    let construct = || {
        forbid_opening_files();
        EbpfLoader::new()
    };
    let thread = thread::Builder::new().spawn(construct);
    let loader = thread.ok().and_then(|thread| thread.join().ok());
    let mut loader = loader.unwrap_or_default();
    loader.btf(None);
    loader
}

/// For the rest of the calling thread's life. If the kernel refuses, loading only takes longer.
fn forbid_opening_files() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, k: u32, skip_if_false: u8| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: skip_if_false,
        k,
    };
    let mut steps = [
        // The number of the system call.
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, libc::SYS_openat as u32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOENT as u32, 0),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = libc::sock_fprog {
        len: steps.len() as u16,
        filter: steps.as_mut_ptr(),
    };
    if rustix::thread::set_no_new_privs(true).is_ok() {
        let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
        // SAFETY: the call only reads the filter, and affects this thread alone.
        unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const filter) };
    }
}

/// BTF that holds only these functions, at these rising ids. fentry asks it for nothing else.
pub fn of_functions(ids: &[(&str, u32)]) -> Btf {
    let mut btf = Btf::new();
    let mut next_id = 1;
    for &(name, id) in ids {
        for _ in next_id..id {
            btf.add_type(BtfType::Unknown);
        }
        let name = btf.add_string(name);
        next_id = btf.add_type(BtfType::Func(Func::new(name, 0, FuncLinkage::Global))) + 1;
    }
    btf
}

#[cfg(test)]
mod tests {
    use aya_obj::btf::BtfKind;

    #[test]
    fn only_the_one_thread_is_kept_from_opening_files() {
        let can_open = || std::fs::File::open("/").is_ok();
        let forbidden = std::thread::spawn(move || {
            super::forbid_opening_files();
            can_open()
        });
        assert!(!forbidden.join().unwrap());
        assert!(can_open());
    }

    #[test]
    fn aya_finds_each_function_at_its_id() {
        let ids = [("first", 1), ("next", 2), ("far", 90_000)];
        let btf = super::of_functions(&ids);
        for (name, id) in ids {
            assert_eq!(btf.id_by_type_name_kind(name, BtfKind::Func).unwrap(), id);
        }
        assert!(btf.id_by_type_name_kind("absent", BtfKind::Func).is_err());
    }
}
