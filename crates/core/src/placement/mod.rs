//! A model of kube-scheduler's filters, and a proof built on it that a move's pods will fit.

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
mod state;
mod tally;

pub(crate) use confined::confined_volumes;
pub(crate) use daemons::daemons_on;
pub use daemons::{Daemons, daemon_pods};
pub(crate) use future::{INSTANCE_TYPE, hand_labels, is_guessed, is_os_label, is_platforms_label};
pub use future::{future_nodes, on_stream};
pub use input::{PlacementInput, Turnover};
pub(crate) use node_table::taints_in_effect;
pub(crate) use proof::{Certainty, Proof, Replacements, Stranded, prove};
pub use scheduler::{Scheduler, Unschedulable};
pub(crate) use state::Obstacle;
