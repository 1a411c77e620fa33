//! `cargo xtask scorecard`: how frametrace's verdicts compare with what the workloads did.

mod hangs;
mod sessions;

use std::fmt::Write as _;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

pub use hangs::Hangs;
pub use sessions::Session;

use crate::{host, lab, scenarios};

const PAGE: &str = "docs/scorecard.md";
/// The page's text stays above this heading, and the tables replace the rest.
const FIRST_TABLE: &str = "## Hitches";

#[derive(clap::Args)]
pub struct ScorecardArgs {
    /// Print the scores of the last run instead of running the scenarios
    #[arg(long)]
    last: bool,
    /// Also write the tables into docs/scorecard.md
    #[arg(long)]
    update_docs: bool,
}

/// Every real hitch is found, missed or misattributed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hitches {
    /// Reported with the right time, missed count, cause and culprit.
    pub found: u32,
    pub missed: u32,
    /// Reported at the right time, with something else wrong.
    pub misattributed: u32,
    /// Reported where there was none.
    pub false_alarms: u32,
}

impl Hitches {
    pub fn real(&self) -> u32 {
        self.found + self.missed + self.misattributed
    }
}

/// How many frames were tied to the flip that the compositor reported.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Agreement {
    pub same: u32,
    pub frames: u32,
}

impl Agreement {
    pub fn percent(&self) -> f64 {
        100.0 * f64::from(self.same) / f64::from(self.frames)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Score {
    Hitches(Hitches),
    Inference {
        calm: Agreement,
        near_faults: Agreement,
    },
    /// How many faults were followed to the right kind, process and thread.
    Roots {
        faults: u32,
        rooted: u32,
    },
    /// How many stalls were given the right function, that with its file and line, and a wrong one.
    Names {
        stalls: u32,
        named: u32,
        placed: u32,
        wrong: u32,
    },
    Session(Session),
    Hangs(Hangs),
}

#[derive(Debug, Serialize, Deserialize)]
struct ScoreRow {
    scenario: String,
    kernel: String,
    score: Score,
}

fn scores_dir() -> PathBuf {
    lab::runs_dir().join("scores")
}

/// Keeps a scenario's score for the next scorecard.
pub fn record(scenario: &str, kernel: lab::Kernel, score: Score) -> Result<()> {
    fs::create_dir_all(scores_dir())?;
    let name = scenario.replace(|letter: char| !letter.is_alphanumeric(), "-");
    let row = ScoreRow {
        scenario: scenario.into(),
        kernel: kernel.to_string(),
        score,
    };
    let table = if matches!(score, Score::Roots { .. }) {
        "-roots"
    } else {
        ""
    };
    let path = scores_dir().join(format!("{name}-{kernel}{table}.json"));
    Ok(fs::write(path, serde_json::to_vec(&row)?)?)
}

pub fn forget_scores() -> Result<()> {
    if scores_dir().exists() {
        fs::remove_dir_all(scores_dir())?;
    }
    Ok(())
}

pub fn run(args: &ScorecardArgs) -> Result<()> {
    let mut passed = true;
    if !args.last {
        forget_scores()?;
        for target in scenarios::GUEST_TARGETS {
            let mut scenarios = scenarios::command(target);
            passed &= scenarios.stdout(std::io::stderr()).status()?.success();
        }
    }
    let mut rows = Vec::new();
    for file in fs::read_dir(scores_dir()).context("no scenario has been scored")? {
        rows.push(serde_json::from_slice(&fs::read(file?.path())?)?);
    }
    let tables = tables(rows);
    print!("{tables}");
    if args.update_docs {
        let path = host::workspace().join(PAGE);
        let page = fs::read_to_string(&path)?;
        let (text, _) = page.split_once(FIRST_TABLE).unwrap_or((&page, ""));
        fs::write(path, format!("{text}{tables}"))?;
    }
    ensure!(passed, "a scenario failed, and the tables may lack it");
    Ok(())
}

/// One line a scenario, added up over its kernels.
fn tables(mut rows: Vec<ScoreRow>) -> String {
    rows.sort_by(|a, b| (&a.scenario, &a.kernel).cmp(&(&b.scenario, &b.kernel)));
    let mut hitches = format!(
        "{FIRST_TABLE}\n\n| Scenario | Kernels | Real | Found | Missed | False | Misattributed |\n\
         |---|---|--:|--:|--:|--:|--:|\n"
    );
    let mut inference = String::from(
        "\n## Inferred flips\n\n| Compositor and client | Kernels | Away from faults | Near faults |\n\
         |---|---|--:|--:|\n",
    );
    let mut roots = String::from(
        "\n## Root causes\n\n| Scenario | Kernel | Faults | Root |\n|---|---|--:|--:|\n",
    );
    let mut names = String::from(
        "\n## Names\n\n| Program | Kernel | Stalls | Function | File and line | Wrong |\n|---|---|--:|--:|--:|--:|\n",
    );
    let (mut sessions, mut hangs) = (Vec::new(), Vec::new());
    rows.retain(|row| {
        let start = format!("| {} | {} |", row.scenario, row.kernel);
        match row.score {
            Score::Roots { faults, rooted } => roots += &format!("{start} {faults} | {rooted} |\n"),
            Score::Names {
                stalls,
                named,
                placed,
                wrong,
            } => {
                names += &format!("{start} {stalls} | {named} | {placed} | {wrong} |\n");
            }
            Score::Session(session) => sessions.push((start, session)),
            Score::Hangs(score) => hangs.push((start, score)),
            Score::Hitches(_) | Score::Inference { .. } => return true,
        }
        false
    });
    for runs in rows.chunk_by(|a, b| a.scenario == b.scenario) {
        let kernels: Vec<_> = runs.iter().map(|run| run.kernel.as_str()).collect();
        let start = format!("| {} | {} |", runs[0].scenario, kernels.join(", "));
        let _ = match runs
            .iter()
            .skip(1)
            .fold(runs[0].score, |sum, run| add(sum, run.score))
        {
            Score::Hitches(sum) => writeln!(
                hitches,
                "{start} {} | {} | {} | {} | {} |",
                sum.real(),
                sum.found,
                sum.missed,
                sum.false_alarms,
                sum.misattributed
            ),
            Score::Inference { calm, near_faults } => {
                let [calm, near] = [calm, near_faults]
                    .map(|part| format!("{:.2}% of {}", part.percent(), part.frames));
                writeln!(inference, "{start} {calm} | {near} |")
            }
            Score::Roots { .. } | Score::Names { .. } | Score::Session(_) | Score::Hangs(_) => {
                Ok(())
            }
        };
    }
    hitches + &inference + &roots + &sessions::tables(&sessions) + &hangs::table(&hangs) + &names
}

fn add(mut sum: Score, more: Score) -> Score {
    match (&mut sum, more) {
        (Score::Hitches(sum), Score::Hitches(more)) => {
            sum.found += more.found;
            sum.missed += more.missed;
            sum.misattributed += more.misattributed;
            sum.false_alarms += more.false_alarms;
        }
        (
            Score::Inference { calm, near_faults },
            Score::Inference {
                calm: more_calm,
                near_faults: more_near,
            },
        ) => {
            for (sum, more) in [(calm, more_calm), (near_faults, more_near)] {
                sum.same += more.same;
                sum.frames += more.frames;
            }
        }
        _ => unreachable!("a scenario has one kind of score"),
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scenario_is_added_up_over_its_kernels() {
        let row = |kernel: &str, found| ScoreRow {
            scenario: "Faults".into(),
            kernel: kernel.into(),
            score: Score::Hitches(Hitches {
                found,
                missed: 1,
                misattributed: 3,
                false_alarms: 2,
            }),
        };
        let text = tables(vec![row("6.12", 10), row("6.1", 20)]);
        assert!(text.contains("| Faults | 6.1, 6.12 | 38 | 30 | 2 | 4 | 6 |"));
    }
}
