//! What kind of file a thread's system call is on. Never its name.

use frametrace_ebpf::apart;
use frametrace_ebpf::journal::call;
use frametrace_ebpf::layout::Field;
use frametrace_ebpf::record::KernelSample;

use crate::kernel::{
    Address, current_task, follow, has_field, offset, read, read_at, read_text, read_user,
};

pub const DMA_BUF_MAGIC: u64 = 0x444d_4142;
const SOCKET_MAGIC: u64 = 0x534f_434b;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;
const FILE_TYPE: u16 = 0o170_000;
const BLOCK_DEVICE: u16 = 0o060_000;
const FS_REQUIRES_DEV: u32 = 1;

/// `registers` are the thread's saved ones.
#[inline(always)]
pub fn first_argument(registers: Address) -> u64 {
    const IS_X86: bool = cfg!(bpf_target_arch = "x86_64");
    read_at(registers + if IS_X86 { 112 } else { 272 })
}

/// 0 if it has no such file.
#[inline(always)]
fn file(task: Address, number: u32) -> Address {
    let table = follow(follow(task, Field::TaskFiles), Field::FilesTable);
    match number < read(table, Field::FileTableCount) {
        true => read_at(follow(table, Field::FileTableFiles) + 8 * u64::from(number)),
        false => 0,
    }
}

apart!(
    /// The flags of [`call`] for the one file that the current thread waits for: its call's, or its poll's.
    pub fn awaited(registers: Address, is_poll: bool) -> u32 {
        let argument = first_argument(registers);
        let mut number = (argument as u32).to_ne_bytes();
        if is_poll && !read_user(argument, 4, &mut number) {
            return 0;
        }
        let file = file(current_task(), u32::from_ne_bytes(number));
        let filesystem = follow(follow(file, Field::FileInode), Field::InodeFilesystem);
        match read::<u64>(filesystem, Field::FilesystemMagic) {
            SOCKET_MAGIC => {
                let socket = follow(follow(file, Field::FilePrivate), Field::SocketInner);
                let family: u16 = read(socket, Field::SocketFamily);
                u32::from(family == AF_INET || family == AF_INET6) * call::ON_NETWORK
            }
            DMA_BUF_MAGIC => call::POLLS_FENCE,
            _ => {
                let name = follow(follow(file, Field::FileEntry), Field::EntryName);
                let is_sync_file = (read_at::<u64>(name), read_at::<u16>(name + 8))
                    == (u64::from_le_bytes(*b"sync_fil"), b'e'.into());
                u32::from(is_sync_file) * call::POLLS_FENCE
            }
        }
    }
);

/// Says which disk has the file of this number, if any has.
#[inline(always)]
pub fn name_disk(task: Address, number: u32, sample: &mut KernelSample) {
    let inode = follow(file(task, number), Field::FileInode);
    let filesystem = follow(inode, Field::InodeFilesystem);
    let kind = follow(filesystem, Field::FilesystemKind);
    if read::<u16>(inode, Field::InodeMode) & FILE_TYPE == BLOCK_DEVICE {
        sample.disk = read(inode, Field::InodeDevice);
    } else if has_field(Field::InodeFilesystem)
        && read::<u32>(kind, Field::FilesystemKindFlags) & FS_REQUIRES_DEV != 0
    {
        read_text(
            filesystem + offset(Field::FilesystemName),
            &mut sample.filesystem,
        );
    }
}
