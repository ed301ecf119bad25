//! The time and memory of a command, as the kernel accounts them.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Runs its arguments with their output in a file, and prints what the kernel accounted to them.
const TIMER: &str = "import os, subprocess, sys, time
start = time.perf_counter()
_, status, used = os.wait4(subprocess.Popen(sys.argv[2:], stdout=open(sys.argv[1], 'w')).pid, 0)
mebibytes = used.ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, mebibytes)
sys.exit(os.waitstatus_to_exitcode(status))";

pub struct Measurement {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub mebibytes: f64,
}

pub fn print_table(rows: &[(&str, &Measurement)]) {
    println!("{:<44}{:>9}{:>13}{:>10}", "", "seconds", "CPU seconds", "peak MiB");
    for (name, run) in rows {
        println!("{name:<44}{:>9.2}{:>13.2}{:>10.0}", run.seconds, run.cpu_seconds, run.mebibytes);
    }
    println!();
}

/// The times of the fastest run, with the highest peak of memory of any. Other work only ever
/// adds time.
pub fn fastest(command: &Command, output: &Path, runs: usize) -> Result<Measurement> {
    let all = (0..runs).map(|_| measure(command, output)).collect::<Result<Vec<_>>>()?;
    let mebibytes = all.iter().map(|run| run.mebibytes).fold(0.0, f64::max);
    let best = all.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).context("no run")?;
    Ok(Measurement { mebibytes, ..best })
}

fn measure(command: &Command, output: &Path) -> Result<Measurement> {
    let mut timer = Command::new("python3");
    timer.args(["-c", TIMER]).arg(output).arg(command.get_program()).args(command.get_args());
    timer.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let timed = timer.output().context("running python3, which this benchmark needs")?;
    ensure!(
        timed.status.success(),
        "{} ended with {}: {}{:.2000}",
        command.get_program().display(),
        timed.status,
        String::from_utf8_lossy(&timed.stderr),
        std::fs::read_to_string(output).unwrap_or_default()
    );
    let printed = String::from_utf8(timed.stdout)?;
    let mut numbers = printed.split_whitespace().map(str::parse);
    let mut next = || anyhow::Ok(numbers.next().context("the timer printed too little")??);
    Ok(Measurement { seconds: next()?, cpu_seconds: next()?, mebibytes: next()? })
}
