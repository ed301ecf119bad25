//! `osstream install` and `osstream operator`, as processes, against a real API server and a real
//! registry. The operator always runs under the ServiceAccount that `install` gives it.

mod bootc_streams;
mod chart;
mod crds;
mod first_boot;
mod harness;
mod hosted;
mod install;
mod lifecycle;
mod monitoring;
mod pool_images;
mod release;
mod rendering;
mod upstream_suites;
