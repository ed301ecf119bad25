//! Compares measurements with the project's targets.

use anyhow::{Result, ensure};

/// Prints every figure before it fails, since a benchmark takes minutes to run again.
#[derive(Default)]
pub struct Targets {
    missed: usize,
}

impl Targets {
    pub fn at_most(&mut self, what: &str, measured: f64, most: f64) {
        self.judge(what, measured, measured <= most, &format!("at most {most}"));
    }

    pub fn at_least(&mut self, what: &str, measured: f64, least: f64) {
        self.judge(what, measured, measured >= least, &format!("at least {least}"));
    }

    fn judge(&mut self, what: &str, measured: f64, is_met: bool, target: &str) {
        println!("{:<7}{what}: {measured:.3} ({target})", if is_met { "met" } else { "MISSED" });
        self.missed += usize::from(!is_met);
    }

    pub fn verdict(self) -> Result<()> {
        ensure!(self.missed == 0, "targets missed: {}", self.missed);
        Ok(())
    }
}
