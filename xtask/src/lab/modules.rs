//! What a kernel boots with: its module disk and initramfs, and the modules compiled for the lab.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::cache::{Cache, remove_tree};
use super::{Arch, Kernel, root};
use crate::host;

const INITRAMFS_INIT: &str = include_str!("../../guest/initramfs.sh");
const FAULTS_SOURCE: &str = include_str!("../../guest/labfaults.c");
const GPU_SOURCE: &str = include_str!("../../guest/labgpu.c");
const DISPLAY_SOURCE: &str = include_str!("../../guest/labdisplay.c");
/// vkms is compiled as it is, but for these calls, which go to `labdisplay.c` instead.
const DISPLAY_MAKEFILE: &str = "\
obj-m := labdisplay.o
vkms := $(patsubst %.c,%.o,$(notdir $(wildcard $(src)/vkms_*.c)))
labdisplay-y := $(vkms) imitation.o
diverted := drm_vblank_init drm_dev_register drm_dev_unregister drm_fbdev_shmem_setup
CFLAGS_vkms_drv.o := $(foreach name,$(diverted),-D$(name)=lab_$(name))
CFLAGS_imitation.o := -Werror
";

/// The cached files that one kernel needs.
pub struct Images {
    pub kernel: PathBuf,
    pub initramfs: PathBuf,
    pub root: PathBuf,
    pub modules: PathBuf,
}

/// The unpacked root and kernel from which the rest is made.
pub struct Sources {
    cache: Cache,
    kernel: Kernel,
    arch: Arch,
    root: PathBuf,
    packages: PathBuf,
    release: String,
}

impl Sources {
    pub fn fetch(kernel: Kernel, arch: Arch) -> Result<Sources> {
        let cache = Cache::open()?;
        let packages = kernel.unpack(&cache, arch)?;
        Ok(Sources {
            root: root::build(&cache, arch)?,
            release: fs::read_to_string(packages.join("release"))?,
            cache,
            kernel,
            arch,
            packages,
        })
    }

    fn entry(
        &self,
        part: &str,
        recipe: &str,
        build: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<PathBuf> {
        let name = format!("{part}-{}-{}", self.kernel, self.arch.debian_name());
        self.cache.entry(&name, &[&self.release, recipe], 2, build)
    }

    pub fn images(&self) -> Result<Images> {
        let modules = self.entry("modules", "", |folder| self.build_module_disk(folder))?;
        let recipe = format!("{INITRAMFS_INIT} {:?}", self.arch.boot_modules());
        let boot = self.entry("boot", &recipe, |folder| {
            self.build_initramfs(&modules, folder)?;
            self.arch.prepare_kernel(&self.vmlinuz(), folder)
        })?;
        Ok(Images {
            kernel: boot.join("kernel"),
            initramfs: boot.join("initramfs"),
            root: self.root.join("root.img"),
            modules: modules.join("modules.img"),
        })
    }

    pub fn vmlinuz(&self) -> PathBuf {
        let release = &self.release;
        let beside_modules = format!("tree/usr/lib/modules/{release}/vmlinuz");
        let in_boot = self.packages.join(format!("tree/boot/vmlinuz-{release}"));
        if in_boot.exists() {
            in_boot
        } else {
            self.packages.join(beside_modules)
        }
    }

    /// `labgpu.ko`, which runs timed jobs on the DRM scheduler.
    pub fn gpu_module(&self) -> Result<PathBuf> {
        self.own_module("labgpu", GPU_SOURCE)
    }

    /// `labfaults.ko`, which makes long interrupts and holds the display's lock.
    pub fn fault_module(&self) -> Result<PathBuf> {
        self.own_module("labfaults", FAULTS_SOURCE)
    }

    /// What installing the kernel's headers would add to the root, as a tar file.
    pub fn headers(&self) -> Result<PathBuf> {
        let pack = "tar -cf \"$1\" --exclude=vmlinux usr/src usr/lib/linux-kbuild-*";
        let folder = self.entry("headers", pack, |folder| {
            let mut shell = Command::new("sh");
            shell
                .args(["-c", pack, "sh"])
                .arg(folder.join("headers.tar"));
            host::output(shell.current_dir(self.packages.join("tree"))).map(drop)
        })?;
        Ok(folder.join("headers.tar"))
    }

    fn own_module(&self, name: &str, text: &str) -> Result<PathBuf> {
        let folder = self.entry(name, text, |folder| {
            let source = folder.join(name);
            fs::create_dir(&source)?;
            fs::write(source.join(format!("{name}.c")), text)?;
            let makefile = format!("obj-m := {name}.o\nccflags-y := -Werror\n");
            fs::write(source.join("Makefile"), makefile)?;
            self.compile(folder, &[name])
        })?;
        Ok(folder.join(format!("{name}.ko")))
    }

    /// `labdisplay.ko`, which imitates real display drivers.
    pub fn display_module(&self) -> Result<PathBuf> {
        ensure!(
            self.kernel == Kernel::V6_12,
            "the imitation driver is built for Linux 6.12 only: use --kernel 6.12"
        );
        let recipe = format!("{DISPLAY_MAKEFILE}{DISPLAY_SOURCE}");
        let folder = self.entry("labdisplay", &recipe, |folder| {
            let source = folder.join("labdisplay");
            let vkms = self.packages.join("vkms");
            host::output(Command::new("cp").arg("-rT").arg(vkms).arg(&source))?;
            fs::write(source.join("imitation.c"), DISPLAY_SOURCE)?;
            fs::write(source.join("Makefile"), DISPLAY_MAKEFILE)?;
            self.compile(folder, &["labdisplay"])
        })?;
        Ok(folder.join("labdisplay.ko"))
    }

    /// Compiles each `folder/NAME/` to `folder/NAME.ko`, with the guest root's compiler.
    fn compile(&self, folder: &Path, names: &[&str]) -> Result<()> {
        let chroot = folder.join("chroot");
        let link = |from: PathBuf, to: PathBuf| {
            host::output(host::as_root("cp").arg("-alfT").arg(from).arg(to))
        };
        link(self.root.join("tree"), chroot.clone())?;
        link(self.packages.join("tree/usr"), chroot.join("usr"))?;
        for name in names {
            link(folder.join(name), chroot.join(name))?;
            let headers = format!("/usr/src/linux-headers-{}", self.release);
            host::output(
                host::as_root("unshare")
                    .args(["--fork", "--pid", "--mount-proc", "--root"])
                    .arg(&chroot)
                    .args(["make", "-j2", "-C", &headers, &format!("M=/{name}")])
                    .args([
                        "CC=gcc",
                        "CONFIG_DRM_VKMS=m",
                        "CONFIG_DEBUG_INFO_BTF_MODULES=",
                    ])
                    .arg("modules"),
            )?;
            let module = format!("{name}.ko");
            fs::copy(chroot.join(name).join(&module), folder.join(&module))?;
        }
        remove_tree(&chroot)
    }

    /// Debian does not ship vkms. It makes one device, so a renamed copy provides the second.
    fn compile_vkms(&self, folder: &Path, into: &Path) -> Result<()> {
        let names = ["vkms", "vkms2"];
        for name in names {
            fs::create_dir(folder.join(name))?;
            for file in fs::read_dir(self.packages.join("vkms"))? {
                let file = file?;
                if file.file_type()?.is_file() {
                    let text = fs::read_to_string(file.path())?
                        .replace("\"vkms\"", &format!("\"{name}\""))
                        .replace("vkms-y", &format!("{name}-y"))
                        .replace("+= vkms.o", &format!("+= {name}.o"));
                    fs::write(folder.join(name).join(file.file_name()), text)?;
                }
            }
        }
        self.compile(folder, &names)?;
        for module in names.map(|name| format!("{name}.ko")) {
            fs::rename(folder.join(&module), into.join(&module))?;
        }
        Ok(())
    }

    fn build_module_disk(&self, folder: &Path) -> Result<()> {
        host::install_packages(&["kmod", "xz-utils", "e2fsprogs"])?;
        let disk = folder.join("lib/modules");
        let modules = disk.join(&self.release);
        fs::create_dir_all(&disk)?;
        let packaged = self.packages.join("tree/usr/lib/modules");
        host::output(Command::new("cp").arg("-alT").arg(packaged).arg(&disk))?;
        // Decompressing a module takes seconds on an emulated CPU.
        let decompress = ["-name", "*.ko.xz", "-exec", "xz", "-df", "{}", "+"];
        host::output(Command::new("find").arg(&modules).args(decompress))?;
        if self.kernel.uses_vkms() {
            self.compile_vkms(folder, &modules.join("kernel"))?;
        }
        let mut depmod = Command::new("/sbin/depmod");
        host::output(depmod.arg("-b").arg(folder).arg(&self.release))?;
        root::make_image(&disk, &folder.join("modules.img"), 32)
    }

    fn build_initramfs(&self, modules: &Path, folder: &Path) -> Result<()> {
        host::install_packages(&["kmod", "cpio"])?;
        let tree = folder.join("tree");
        fs::create_dir_all(tree.join("modules"))?;
        let plan = host::output(
            Command::new("/sbin/modprobe")
                .args(["-C", "/dev/null", "--show-depends", "-S", &self.release])
                .arg("-d")
                .arg(modules)
                .arg("-a")
                .args(self.arch.boot_modules()),
        )?;
        let mut loaded = Vec::new();
        for line in plan.lines().filter_map(|line| line.strip_prefix("insmod ")) {
            let module = Path::new(line.trim_end());
            if !loaded.contains(&module) {
                let name = module.file_name().context("no module name")?.display();
                let numbered = format!("modules/{:02}-{name}", loaded.len());
                fs::copy(module, tree.join(numbered))?;
                loaded.push(module);
            }
        }
        fs::copy(self.root.join("tree/usr/bin/busybox"), tree.join("busybox"))?;
        fs::write(tree.join("init"), INITRAMFS_INIT)?;
        fs::set_permissions(tree.join("init"), fs::Permissions::from_mode(0o755))?;
        let pack = "find . | cpio --quiet -o -H newc -R 0:0 > ../initramfs";
        host::output(Command::new("sh").args(["-c", pack]).current_dir(&tree))?;
        remove_tree(&tree)
    }
}
