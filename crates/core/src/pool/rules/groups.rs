//! The findings about groups of nodes, and about Karpenter's NodePools.

use crate::finding::{Rule, Severity};

pub(crate) static NEW_GROUP: Rule = Rule {
    id: "new-group",
    severity: Severity::Info,
    title: "What the new group must have",
    meaning: "The group does not exist yet, so the plan took it to be like the old one, with the \
              labels and taints that all the old nodes have. The move checks again once its \
              nodes are there.",
    remedy: "Create it with your own tools, and name it with --into.",
};

pub(crate) static NOT_OFFERED: Rule = Rule {
    id: "os-not-offered",
    severity: Severity::Blocker,
    title: "The platform will not give these nodes that OS",
    meaning: "AKS offers each OS only for some versions of Kubernetes, and not every one in FIPS \
              mode. A NodePool's requirements can rule one out too.",
    remedy: "Do as the finding says, or choose another OS.",
};

pub(crate) static NODE_CLASS: Rule = Rule {
    id: "node-class",
    severity: Severity::Blocker,
    title: "A node class would not work on the new OS",
    meaning: "Its user data or its disks are written for the old OS. That blocks where no node \
              would join or a setting would be lost, and otherwise warns.",
    remedy: "Change the copy with --patch. An edit of the class itself would roll its nodes.",
};

pub(crate) static UNPINNED: Rule = Rule {
    id: "image-unpinned",
    severity: Severity::Warning,
    title: "The new node class follows the latest image",
    meaning: "Karpenter will replace the nodes whenever a new image is published.",
    remedy: "Name a version with --image, such as al2023@v20260817.",
};

pub(crate) static NODES_EXPIRE: Rule = Rule {
    id: "nodes-expire",
    severity: Severity::Warning,
    title: "Old nodes are about to expire",
    meaning: "Karpenter deletes a NodeClaim at the end of its expireAfter, and nothing can hold \
              that. A rollback needs the old nodes.",
    remedy: "Finish or roll back before then.",
};

pub(crate) fn rules() -> Vec<&'static Rule> {
    vec![&NEW_GROUP, &NOT_OFFERED, &NODE_CLASS, &UNPINNED, &NODES_EXPIRE]
}
