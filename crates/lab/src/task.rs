//! A stand-in's background work, which ends with its owner.

pub(crate) struct Task(tokio::task::JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Stand-ins retry like real controllers. What they print shows when a test fails.
pub(crate) fn report(stand_in: &str, error: &anyhow::Error) {
    let lost_a_race = matches!(crate::api::status_code(error), Some(404 | 409));
    if !lost_a_race {
        eprintln!("{stand_in} stand-in: {error:#}");
    }
}
