//! The config file, flags and reloading.

use std::fs;
use std::net::TcpListener;

use tempfile::TempDir;

use super::device::Device;
use super::running::{Agent, address_after, frametrace};

/// The exit code and message of an agent that does not start.
fn refusal(config: &[u8], flags: &[&str]) -> (i32, String) {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("agent.toml"), config).unwrap();
    let recording = Device::new(Vec::new()).finish();
    fs::write(folder.path().join("a.ftr"), recording).unwrap();
    let mut agent = frametrace();
    agent.args(["agent", "--replay", "a.ftr", "--config", "agent.toml"]);
    let output = agent.args(flags).current_dir(&folder).output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    (output.status.code().unwrap(), message)
}

#[test]
fn a_bad_config_names_its_file_key_and_line() {
    let config = "# Kiosk\r\n[metrics]\r\nmax_proceses = 3\r\n";
    let utf16 = format!("\u{feff}{config}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [config.as_bytes(), &utf16] {
        let (code, message) = refusal(bytes, &[]);
        assert_eq!(code, 1);
        let place = "agent.toml: line 3, `max_proceses = 3`";
        assert!(message.contains(place), "{message}");
        assert!(message.contains("`max_processes`"), "{message}");
    }
}

#[test]
fn a_busy_port_and_a_bare_port_are_clear_errors() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    let (code, message) = refusal(b"", &["--listen", &address]);
    assert_eq!(code, 1);
    assert!(message.contains(&format!("{address}: the port is in use")));
    let (code, message) = refusal(b"", &["--listen", ":0"]);
    assert!(code == 2 && message.contains("give an IP address"));
    let (code, message) = refusal(b"", &["--report-period", "0,*"]);
    assert!(code == 2 && message.contains("at least 1 second"));
}

#[test]
fn flags_win_over_the_file_even_after_a_reload() {
    let config = "[reporter]\nfile = 'from-file'";
    let flags = ["--report-file", "from-flag"];
    let mut agent = Agent::start_in(TempDir::new().unwrap(), config, &flags);
    assert!(agent.reload(config).contains("reloaded"));
    assert!(agent.server.stop().success());
    assert!(agent.path("from-flag").exists() && !agent.path("from-file").exists());
}

#[test]
fn a_reload_applies_all_of_a_good_config_and_none_of_a_bad_one() {
    let mut agent = Agent::start("");
    let reporter = "[reporter]\nlog = true\n";
    let refused = [
        ("[metrics]\nexpiry = 'soon'", "line 5, `expiry = 'soon'`"),
        ("[probes]\nno_input = true", "[probes] needs a restart"),
        ("[analysis]\nexpect_fps = 30", "[analysis] needs a restart"),
    ];
    for (config, reason) in refused {
        let log = agent.reload(&format!("{reporter}{config}"));
        assert!(
            log.contains(reason) && log.contains("old settings stay"),
            "{log}"
        );
        assert_eq!(agent.metrics().count("agent_config_accepted", ""), 0);
        assert_eq!(agent.request("POST /reporter", "").status, 409);
    }

    let log = agent.reload(&format!("listen = '127.0.0.2:0'\n{reporter}"));
    agent.server.address = address_after(&log, "serving http://").unwrap();
    assert!(agent.address.starts_with("127.0.0.2:"));
    assert_eq!(agent.metrics().count("agent_config_accepted", ""), 1);
    assert_eq!(agent.request("POST /reporter?wait", "").status, 200);
}
