//! `frametrace top`, live on a pseudo-terminal.

use xtask::lab::{Guest, Kernel};

const SCRIPT: &str = r#"
mkfifo /tmp/keys
script --quiet --return --flush --command 'stty cols 120 rows 30; exec frametrace top' screen.txt \
    </tmp/keys >/dev/null &
TOP=$!
exec 3>/tmp/keys
wait_until grep -qs quit screen.txt
grep CapEff "/proc/$(pgrep -x frametrace)/status" >capabilities.txt
flipper --name kiosk frames=40 spin=3 frames=20
sleep 2
printf q >&3
wait "$TOP"
"#;

#[test]
fn top_names_a_fault_while_it_runs_and_gives_the_terminal_back() -> anyhow::Result<()> {
    let output = Guest::new("top", Kernel::V6_12).run(SCRIPT)?;
    let written = output.text("screen.txt")?;
    // The cursor jumps over blanks, so the words are compared without them.
    let pieces = written.split('\x1b');
    let pieces = pieces.filter_map(|piece| piece.split_once(char::is_alphabetic));
    let shown = pieces
        .map(|(_, text)| text)
        .collect::<String>()
        .replace(' ', "");
    for phrase in ["card0/Virtual-1", "3missedkiosk(", "mainthreadwasbusyfor"] {
        assert!(shown.contains(phrase), "no {phrase} in {shown}");
    }
    assert!(
        written.contains("\x1b[?1049l"),
        "it left the alternate screen"
    );
    assert_eq!(
        output.text("capabilities.txt")?,
        "CapEff:\t0000000000000000\n"
    );
    Ok(())
}
