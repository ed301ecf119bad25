//! The `osstream` command: flags in, tables and exit codes out.

mod args;
mod commands;
#[cfg(test)]
mod contract;
mod driver;
mod failure;
mod invocation;
#[cfg(test)]
mod manual;
mod output;
mod process;
mod source;
mod terminal;

use std::process::ExitCode;

fn main() -> ExitCode {
    let cli = invocation::parse();
    let result = match tokio::runtime::Runtime::new() {
        Ok(runtime) => {
            let result = runtime.block_on(commands::run(cli));
            // A credential plugin or a name lookup may still be blocking a thread.
            runtime.shutdown_background();
            result
        }
        Err(error) => Err(failure::Failure::usage(
            format!("cannot start: {error}"),
            "raise the limits on threads and open files",
        )),
    };
    let exit = result.unwrap_or_else(|failure| {
        failure.print();
        failure.exit
    });
    ExitCode::from(exit as u8)
}
