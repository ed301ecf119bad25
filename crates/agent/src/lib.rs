//! Applies a rendered machine config to the host that it runs on.
