//! Where pods can run: kube-scheduler's filters, and what follows from them for a move.

mod board;
mod class;
mod confined;
mod daemons;
mod future;
mod input;
mod node_set;
mod node_table;
mod pod_query;
mod proof;
mod scheduler;
mod tally;

pub(crate) use board::Obstacle;
pub(crate) use confined::confined_volumes;
pub use daemons::daemon_pods;
pub(crate) use future::{INSTANCE_TYPE, hand_labels, is_guessed, is_os_label};
pub use future::{future_nodes, on_stream};
pub use input::{PlacementInput, Turnover};
pub(crate) use node_table::taints_in_effect;
pub(crate) use proof::{Certainty, Proof, Replacements, Stranded, prove};
pub use scheduler::{Scheduler, Unschedulable};
