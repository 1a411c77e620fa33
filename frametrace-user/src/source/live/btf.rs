//! Reads BTF, the kernel's description of its own types, and the split BTF of its modules.
//!
//! aya keeps its reader's offsets private and knows nothing of modules.

use std::iter;

/// Far above the 6 MB of a distribution's kernel.
pub const MAX_BYTES: u64 = 64 << 20;
/// How deep anonymous members and type aliases are followed.
const MAX_DEPTH: u32 = 16;
/// How many members one lookup may look at. The largest struct has a few hundred.
const MAX_MEMBERS_VISITED: u32 = 100_000;
const MAGIC: u16 = 0xeb9f;

const STRUCT: u32 = 4;
const UNION: u32 = 5;
const ENUM: u32 = 6;
const FUNCTION: u32 = 12;
const SECTION: u32 = 15;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is an ELF file; extract its BTF with `objcopy --dump-section .BTF=OUT FILE`")]
    Elf,
    #[error("it is not BTF for a machine of this byte order")]
    NotBtf,
    #[error("it is cut short or damaged")]
    Damaged,
    #[error("it holds a kind of type, {0}, that this version of frametrace does not know")]
    UnknownKind(u32),
}

pub struct Btf<'a> {
    base: Option<&'a Btf<'a>>,
    types: &'a [u8],
    strings: &'a [u8],
    /// A module's numbers carry on from the kernel's.
    first_id: u32,
    first_string: u32,
    /// By id, where each type starts in `types`.
    starts: Vec<u32>,
    /// The name and start of each struct and enum that has a name.
    named: Vec<(u32, u32)>,
}

#[derive(Clone, Copy)]
struct Type<'a> {
    name: u32,
    info: u32,
    size_or_type: u32,
    /// Everything from the end of the common part.
    rest: &'a [u8],
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(index * 4..)?.first_chunk()?))
}

impl<'a> Type<'a> {
    fn at(types: &'a [u8], start: u32) -> Option<Self> {
        let (common, rest) = types.get(start as usize..)?.split_first_chunk::<12>()?;
        let (name, info, size_or_type) = (word(common, 0)?, word(common, 1)?, word(common, 2)?);
        Some(Self {
            name,
            info,
            size_or_type,
            rest,
        })
    }

    fn kind(self) -> u32 {
        self.info >> 24 & 0x7f
    }

    fn item_count(self) -> usize {
        self.info as usize & 0xff_ffff
    }

    fn items(self, item_bytes: usize) -> impl Iterator<Item = &'a [u8]> {
        self.rest.chunks_exact(item_bytes).take(self.item_count())
    }

    fn extra_bytes(self) -> Result<usize, Error> {
        Ok(match self.kind() {
            2 | 7..=12 | 16 | 18 => 0,
            1 | 14 | 17 => 4,
            3 => 12,
            ENUM | 13 => 8 * self.item_count(),
            STRUCT | UNION | SECTION | 19 => 12 * self.item_count(),
            kind => return Err(Error::UnknownKind(kind)),
        })
    }
}

impl<'a> Btf<'a> {
    /// `base` is the kernel's BTF, if these bytes are a module's.
    pub fn parse(bytes: &'a [u8], base: Option<&'a Btf<'a>>) -> Result<Self, Error> {
        if bytes.starts_with(b"\x7fELF") {
            return Err(Error::Elf);
        }
        if !bytes.starts_with(&MAGIC.to_ne_bytes()) || bytes.len() as u64 > MAX_BYTES {
            return Err(Error::NotBtf);
        }
        let section = |index| {
            let body = bytes.get(word(bytes, 1)? as usize..)?;
            body.get(word(bytes, index)? as usize..)?
                .get(..word(bytes, index + 1)? as usize)
        };
        let (types, strings) = section(2).zip(section(4)).ok_or(Error::Damaged)?;
        let (mut starts, mut named) = (Vec::new(), Vec::new());
        let mut start = 0;
        while start < types.len() {
            let found = Type::at(types, start as u32).ok_or(Error::Damaged)?;
            starts.push(start as u32);
            if matches!(found.kind(), STRUCT | ENUM) && found.name != 0 {
                named.push((found.name, start as u32));
            }
            start += 12 + found.extra_bytes()?;
        }
        if start != types.len() {
            return Err(Error::Damaged);
        }
        let first_id = base.map_or(1, |base| base.first_id + base.starts.len() as u32);
        let first_string = base.map_or(0, |base| base.first_string + base.strings.len() as u32);
        Ok(Self {
            base,
            types,
            strings,
            first_id,
            first_string,
            starts,
            named,
        })
    }

    fn by_id(&self, id: u32) -> Option<Type<'a>> {
        match id.checked_sub(self.first_id) {
            Some(index) => Type::at(self.types, *self.starts.get(index as usize)?),
            None => self.base?.by_id(id),
        }
    }

    #[inline]
    fn is_named(&self, offset: u32, name: &str) -> bool {
        let text = match offset.checked_sub(self.first_string) {
            Some(offset) => self.strings.get(offset as usize..),
            None => self
                .base
                .and_then(|base| base.strings.get(offset as usize..)),
        };
        let text = text.unwrap_or_default();
        text.get(name.len()) == Some(&0) && text.starts_with(name.as_bytes())
    }

    /// This file's own types of one kind and name.
    pub fn definitions(&self, name: &str) -> Definitions<'_> {
        let namesakes = self
            .named
            .iter()
            .filter(|(own, _)| self.is_named(*own, name));
        let types = namesakes
            .filter_map(|&(_, start)| Type::at(self.types, start))
            .collect();
        Definitions { btf: self, types }
    }

    /// The id of each of these functions that this file has, lowest first.
    pub fn function_ids<'n>(&self, names: &[&'n str]) -> Vec<(&'n str, u32)> {
        let ids = (self.first_id..).zip(&self.starts);
        ids.filter_map(|(id, &start)| {
            let found = Type::at(self.types, start).filter(|found| found.kind() == FUNCTION)?;
            let name = names.iter().find(|name| self.is_named(found.name, name))?;
            Some((*name, id))
        })
        .collect()
    }

    /// Where a variable lies among those that each CPU has, in bytes.
    pub(super) fn per_cpu_offset(&self, name: &str) -> Option<u32> {
        // Sections come last.
        let types = self
            .starts
            .iter()
            .rev()
            .filter_map(|&start| Type::at(self.types, start));
        let mut sections = types.filter(|found| found.kind() == SECTION);
        let section = sections.find(|found| self.is_named(found.name, ".data..percpu"))?;
        let is_wanted = |item: &&[u8]| {
            let variable = word(item, 0).and_then(|id| self.by_id(id));
            variable.is_some_and(|variable| self.is_named(variable.name, name))
        };
        word(section.items(12).find(is_wanted)?, 1)
    }

    /// The struct or union behind typedefs and qualifiers.
    fn composite(&self, id: u32) -> Option<Type<'a>> {
        let aliased = |found: &Type| match found.kind() {
            8..=11 | 18 => self.by_id(found.size_or_type),
            _ => None,
        };
        let last = iter::successors(self.by_id(id), aliased)
            .take(MAX_DEPTH as usize)
            .last();
        last.filter(|found| matches!(found.kind(), STRUCT | UNION))
    }

    /// A member's offset in bits and its type, looking inside anonymous members too.
    fn member(&self, parent: Type, name: &str, depth: u32, budget: &mut u32) -> Option<(u32, u32)> {
        let has_bit_fields = parent.info >> 31 != 0;
        for member in parent.items(12) {
            *budget = budget.checked_sub(1)?;
            let (member_name, id, offset) = (word(member, 0)?, word(member, 1)?, word(member, 2)?);
            let offset = if has_bit_fields {
                offset & 0xff_ffff
            } else {
                offset
            };
            if member_name != 0 {
                if self.is_named(member_name, name) {
                    return Some((offset, id));
                }
            } else if depth < MAX_DEPTH
                && let Some(inner) = self.composite(id)
                && let Some((inner_offset, id)) = self.member(inner, name, depth + 1, budget)
            {
                return Some((offset.checked_add(inner_offset)?, id));
            }
        }
        None
    }

    /// The offset in bits of `struct.member.member`.
    pub fn bit_offset(&self, path: &str) -> Option<u32> {
        let (name, members) = path.split_once('.')?;
        self.definitions(name).bit_offset(members)
    }
}

/// The types that share a name. An answer counts only if all those that have one agree.
pub struct Definitions<'a> {
    btf: &'a Btf<'a>,
    types: Vec<Type<'a>>,
}

impl Definitions<'_> {
    pub fn is_empty(&self) -> bool {
        self.types.is_empty()
    }

    fn agreed(&self, kind: u32, answer: impl FnMut(&Type) -> Option<u32>) -> Option<u32> {
        let mut answers = self
            .types
            .iter()
            .filter(|found| found.kind() == kind)
            .filter_map(answer);
        let first = answers.next()?;
        answers.all(|other| other == first).then_some(first)
    }

    /// The offset in bits of `member.member`.
    pub fn bit_offset(&self, members: &str) -> Option<u32> {
        let mut budget = MAX_MEMBERS_VISITED;
        self.agreed(STRUCT, |&found| {
            let (mut total, mut parent) = (0u32, Some(found));
            for name in members.split('.') {
                let (offset, id) = self.btf.member(parent?, name, 0, &mut budget)?;
                (total, parent) = (total.checked_add(offset)?, self.btf.composite(id));
            }
            Some(total)
        })
    }

    pub fn size_in_bytes(&self) -> Option<u32> {
        self.agreed(STRUCT, |found| Some(found.size_or_type))
    }

    pub fn enumerator(&self, name: &str) -> Option<u32> {
        self.agreed(ENUM, |found| {
            let is_wanted =
                |item: &&[u8]| word(item, 0).is_some_and(|it| self.btf.is_named(it, name));
            word(found.items(8).find(is_wanted)?, 1)
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TYPEDEF: u32 = 8;

    /// Lays BTF out as the kernel's `Documentation/bpf/btf.rst` describes it.
    #[derive(Default)]
    struct Builder {
        first_string: u32,
        words: Vec<u32>,
        strings: Vec<u8>,
    }

    impl Builder {
        fn kernel() -> Self {
            Self {
                strings: vec![0],
                ..Self::default()
            }
        }

        fn name(&mut self, name: &str) -> u32 {
            if name.is_empty() {
                return 0;
            }
            let offset = self.first_string + self.strings.len() as u32;
            self.strings.extend(name.bytes().chain([0]));
            offset
        }

        fn add(&mut self, name: &str, kind: u32, size_or_type: u32, items: &[(&str, &[u32])]) {
            let name = self.name(name);
            self.words
                .extend([name, kind << 24 | items.len() as u32, size_or_type]);
            for (name, rest) in items {
                let name = self.name(name);
                self.words.extend([name].iter().chain(*rest));
            }
        }

        fn bytes(&self) -> Vec<u8> {
            let types = self.words.len() as u32 * 4;
            let header = [0x0001_eb9f, 24, 0, types, types, self.strings.len() as u32];
            let words = header
                .iter()
                .chain(&self.words)
                .flat_map(|word| word.to_ne_bytes());
            words.chain(self.strings.iter().copied()).collect()
        }
    }

    fn kernel() -> Builder {
        let mut btf = Builder::kernel();
        btf.add(
            "inner",
            STRUCT | 0x80,
            8,
            &[("whole", &[0, 0]), ("bit", &[0, 1 << 24 | 35])],
        );
        btf.add("inner_t", TYPEDEF, 1, &[]);
        btf.add("", UNION, 8, &[("aliased", &[2, 0])]);
        btf.add("outer", STRUCT, 24, &[("first", &[0, 0]), ("", &[3, 128])]);
        btf.add("flags", ENUM, 4, &[("ONE", &[1]), ("THREE", &[3])]);
        btf
    }

    #[test]
    fn finds_members_through_unions_typedefs_and_bit_fields() {
        let bytes = kernel().bytes();
        let btf = Btf::parse(&bytes, None).unwrap();
        assert_eq!(btf.bit_offset("outer.aliased.bit"), Some(163));
        assert_eq!(btf.bit_offset("outer.firs"), None);
        assert_eq!(btf.bit_offset("outer.first.bit"), None);
        assert_eq!(btf.definitions("outer").size_in_bytes(), Some(24));
        assert_eq!(btf.definitions("flags").enumerator("THREE"), Some(3));
    }

    #[test]
    fn a_module_carries_on_from_the_kernel() {
        let kernel = kernel();
        let mut module = Builder {
            first_string: kernel.strings.len() as u32,
            ..Builder::default()
        };
        module.add("own", STRUCT, 32, &[("embedded", &[4, 64])]);
        module.add("wrapper", STRUCT, 40, &[("own", &[6, 64])]);
        let (kernel, module) = (kernel.bytes(), module.bytes());
        let kernel = Btf::parse(&kernel, None).unwrap();
        let module = Btf::parse(&module, Some(&kernel)).unwrap();
        assert_eq!(
            module.bit_offset("wrapper.own.embedded.aliased.whole"),
            Some(256)
        );
    }

    #[test]
    fn a_function_is_not_confused_with_a_struct_of_its_name() {
        let mut btf = kernel();
        btf.add("outer", FUNCTION, 0, &[]);
        let bytes = btf.bytes();
        let btf = Btf::parse(&bytes, None).unwrap();
        assert_eq!(btf.function_ids(&["inner", "outer"]), [("outer", 6)]);
    }

    #[test]
    fn namesakes_must_agree() {
        let mut btf = kernel();
        btf.add(
            "outer",
            STRUCT,
            8,
            &[("first", &[0, 0]), ("aliased", &[0, 32])],
        );
        let bytes = btf.bytes();
        let btf = Btf::parse(&bytes, None).unwrap();
        assert_eq!(btf.bit_offset("outer.first"), Some(0));
        assert_eq!(btf.bit_offset("outer.aliased"), None);
    }

    #[test]
    fn types_that_contain_themselves_end_the_search() {
        let mut btf = Builder::kernel();
        btf.add("knot", STRUCT, 8, &[("", &[1, 0][..]); 50]);
        btf.add("loop", TYPEDEF, 2, &[]);
        btf.add("user", STRUCT, 8, &[("member", &[2, 0])]);
        let bytes = btf.bytes();
        let btf = Btf::parse(&bytes, None).unwrap();
        assert_eq!(btf.bit_offset("knot.absent"), None);
        assert_eq!(btf.bit_offset("user.member.deeper"), None);
    }

    #[test]
    fn refuses_what_is_not_whole_btf() {
        let bytes = kernel().bytes();
        assert_eq!(
            Btf::parse(&bytes[..bytes.len() - 1], None).err(),
            Some(Error::Damaged)
        );
        assert_eq!(Btf::parse(b"\x7fELF\x02", None).err(), Some(Error::Elf));
        assert_eq!(Btf::parse(b"", None).err(), Some(Error::NotBtf));
    }

    proptest! {
        #[test]
        fn damage_gives_an_answer_or_an_error(place: prop::sample::Index, byte: u8) {
            let mut bytes = kernel().bytes();
            *place.get_mut(&mut bytes) = byte;
            if let Ok(btf) = Btf::parse(&bytes, None) {
                prop_assert_eq!(btf.bit_offset("outer.never_defined"), None);
            }
        }
    }
}
