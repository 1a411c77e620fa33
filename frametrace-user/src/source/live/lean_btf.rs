//! Keeps aya from parsing the kernel's BTF, which would be a quarter of start-up and 25 MB.

use anyhow::{Context, Result};
use aya::{Btf, EbpfLoader};
use aya_obj::btf::{BtfType, Func, FuncLinkage};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// aya's constructor parses the BTF unless it cannot open it, so for that moment no file can be
/// opened. The limit is the whole process's: call this before any other thread starts.
pub fn loader_without_btf<'a>() -> Result<EbpfLoader<'a>> {
    let limit = getrlimit(Resource::Nofile);
    let no_files = Rlimit {
        current: Some(0),
        ..limit
    };
    let is_limited = setrlimit(Resource::Nofile, no_files).is_ok();
    let mut loader = EbpfLoader::new();
    if is_limited {
        setrlimit(Resource::Nofile, limit).context("cannot restore the limit on open files")?;
    }
    loader.btf(None);
    Ok(loader)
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
    fn aya_finds_each_function_at_its_id() {
        let ids = [("first", 1), ("next", 2), ("far", 90_000)];
        let btf = super::of_functions(&ids);
        for (name, id) in ids {
            assert_eq!(btf.id_by_type_name_kind(name, BtfKind::Func).unwrap(), id);
        }
        assert!(btf.id_by_type_name_kind("absent", BtfKind::Func).is_err());
    }
}
