//! The agents' identities, on which the agent, the operator and the installation must agree.

/// The name of the agents' namespace, and of their DaemonSet, ServiceAccount and role.
pub const NAME: &str = "osstream-agent";

/// The ServiceAccount as which one node reads its config. The prefix keeps a node's name from
/// naming any other account.
pub fn account_of(node: &str) -> String {
    format!("node.{node}")
}
