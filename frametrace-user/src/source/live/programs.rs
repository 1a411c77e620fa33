//! The name by which people know a script or a Wine program: that of its file.
//!
//! Nothing else of a command line is kept, since it may hold anything.

use std::fs::{self, File};
use std::io::Read;

use crate::model::{PROCESS_NAME_BYTES, interprets, is_interpreter};

/// A script that is named further into a command line keeps its interpreter's name.
const MAX_COMMAND_BYTES: u64 = 4096;
const MAX_NAME_BYTES: usize = 64;
/// What follows one of these is code or a module, and then the program's own arguments.
const ENDS_OPTIONS: [&str; 7] = ["-c", "-m", "-e", "-E", "-p", "--eval", "--print"];

/// `name` is the kernel's for the process, and stays unless there is a better one.
pub fn rename(pid: u32, name: &mut String) {
    if let Some(file) = command_line(pid, name).and_then(|line| program_file(name, &line)) {
        *name = file;
    }
}

/// The same, with no cost for any but an interpreter.
pub fn rename_script(pid: u32, name: &mut String) {
    if is_interpreter(name) {
        rename(pid, name);
    }
}

fn command_line(pid: u32, name: &str) -> Option<String> {
    // In a container, that number is another process's.
    let own_name = fs::read_to_string(format!("/proc/{pid}/comm")).ok()?;
    (own_name.trim_end_matches('\n') == name).then_some(())?;
    let (file, mut bytes) = (File::open(format!("/proc/{pid}/cmdline")).ok()?, Vec::new());
    file.take(MAX_COMMAND_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn program_file(name: &str, command_line: &str) -> Option<String> {
    let mut words = command_line.split('\0');
    // Wine puts its program's path first, and a game may then rename its main thread.
    let path = words.next()?;
    let first = base_name(path);
    let file = if path.get(1..3) == Some(":\\") && interprets("wine", first) {
        first
    } else {
        let operand = words.find(|it| !it.starts_with('-') || ENDS_OPTIONS.contains(it));
        let file = base_name(operand?);
        let is_cut_short = name.len() == PROCESS_NAME_BYTES && file.starts_with(name);
        let interpreter = if is_cut_short { first } else { name };
        Some(file).filter(|file| interprets(interpreter, file))?
    };
    (file.len() <= MAX_NAME_BYTES).then(|| file.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known_as(name: &str, words: &str) -> Option<String> {
        program_file(name, &words.replace('|', "\0"))
    }

    #[test]
    fn scripts_and_wine_programs_are_known_by_their_files() {
        for (name, words, file) in [
            ("python3", "python3|-u|/home/me/game.py|--key=1", "game.py"),
            (
                "java",
                "/usr/bin/java|-Xmx2G|-jar|lib/Craft.JAR",
                "Craft.JAR",
            ),
            (
                "wine64-preloade",
                r"Z:\Games\Half Way.exe|-dx11",
                "Half Way.exe",
            ),
            ("wine64-preloade", "wine64|/games/setup.exe", "setup.exe"),
            ("MainThrd", r"C:\Game\Shipping.exe", "Shipping.exe"),
            (
                "a_very_long_gam",
                "/usr/bin/python3|./a_very_long_game.py",
                "a_very_long_game.py",
            ),
        ] {
            assert_eq!(known_as(name, words).as_deref(), Some(file));
        }
    }

    #[test]
    fn no_document_code_or_argument_becomes_a_name() {
        for (name, words) in [
            ("gedit", "gedit|layoffs.py"),
            ("python3", "python3|-c|secret.py"),
            ("python3", "python3|-m|editor|layoffs.py"),
            ("python3", "python3|editor|layoffs.py"),
            ("python3", "python3|payroll.csv"),
            ("python3", "python3"),
            // It has rewritten its command line as one word.
            ("chrome", "chrome --open=/home/me/layoffs.exe"),
            ("chrome", "chrome /home/me/layoffs.exe"),
        ] {
            assert_eq!(known_as(name, words), None, "{words}");
        }
    }
}
