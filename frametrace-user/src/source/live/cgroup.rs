//! What a cgroup's name says about the processes in it.

const CONTAINER_ID_DIGITS: usize = 64;
/// As `docker ps` shows it.
const SHORT_ID_DIGITS: usize = 12;
/// Launchers that put their own name before the app's, as systemd's conventions allow.
const LAUNCHERS: [&str; 6] = ["gnome-", "flatpak-", "kde-", "KDE-", "sway-", "Hyprland-"];

/// Each is empty if the path names none.
#[derive(Debug, Default, PartialEq)]
pub struct Membership {
    pub unit: String,
    pub app: String,
    pub container: String,
}

/// `names` are the parts of the path, innermost first.
pub fn membership(names: &[String]) -> Membership {
    let first = |find: fn(&str) -> Option<&str>| {
        names.iter().find_map(|name| find(name)).unwrap_or_default()
    };
    Membership {
        unit: first(|name| unit_stem(name).and(Some(name))).into(),
        app: first(app).replace("\\x2d", "-"),
        container: first(container).replace("\\x2d", "-"),
    }
}

fn unit_stem(name: &str) -> Option<&str> {
    name.strip_suffix(".service")
        .or_else(|| name.strip_suffix(".scope"))
}

/// `app-[LAUNCHER-]ID[@RANDOM].service`, `app-[LAUNCHER-]ID-RANDOM.scope` or `snap.NAME.….scope`.
fn app(name: &str) -> Option<&str> {
    let stem = unit_stem(name)?;
    if let Some(snap) = stem.strip_prefix("snap.") {
        return snap.split('.').next();
    }
    let rest = stem.strip_prefix("app-")?;
    let id = if name.ends_with(".scope") {
        rest.rsplit_once('-').map_or(rest, |(id, _)| id)
    } else {
        rest.split_once('@').map_or(rest, |(id, _)| id)
    };
    Some(
        LAUNCHERS
            .iter()
            .find_map(|launcher| id.strip_prefix(launcher))
            .unwrap_or(id),
    )
}

fn container(name: &str) -> Option<&str> {
    let stem = unit_stem(name).unwrap_or(name);
    let id = stem.rsplit('-').next()?;
    let is_id = id.len() == CONTAINER_ID_DIGITS && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_id && !stem.contains("conmon") {
        return id.get(..SHORT_ID_DIGITS);
    }
    let machine = || name.strip_prefix("machine-")?.strip_suffix(".scope");
    let mut prefixes = ["lxc.payload.", "systemd-nspawn@"].iter();
    prefixes
        .find_map(|prefix| stem.strip_prefix(prefix))
        .or_else(machine)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(path: &str) -> [String; 3] {
        let found = membership(&path.rsplit('/').map(String::from).collect::<Vec<_>>());
        [found.unit, found.app, found.container]
    }

    #[test]
    fn names_the_innermost_unit() {
        assert_eq!(
            of("/system.slice/kiosk.service/worker"),
            ["kiosk.service", "", ""]
        );
        assert_eq!(of("/"), ["", "", ""]);
    }

    #[test]
    fn names_apps_however_they_were_launched() {
        for (unit, app) in [
            ("app-gnome-org.gnome.Maps-4121.scope", "org.gnome.Maps"),
            (
                "app-flatpak-com.valvesoftware.Steam-77.scope",
                "com.valvesoftware.Steam",
            ),
            ("app-org.kde.dolphin@0f3a.service", "org.kde.dolphin"),
            ("app-google\\x2dchrome-12.scope", "google-chrome"),
            ("snap.firefox.firefox-1b2c-3d.scope", "firefox"),
        ] {
            assert_eq!(
                of(&format!("/user@1000.service/app.slice/{unit}")),
                [unit, app, ""]
            );
        }
    }

    #[test]
    fn names_containers() {
        let id = "0123456789abcdef".repeat(4);
        assert_eq!(
            of(&format!("/system.slice/docker-{id}.scope"))[2],
            "0123456789ab"
        );
        assert_eq!(of(&format!("/docker/{id}"))[2], "0123456789ab");
        assert_eq!(of(&format!("/libpod-conmon-{id}.scope"))[2], "");
        assert_eq!(of("/lxc.payload.games/init.scope")[2], "games");
    }
}
