//! `osstream install` and `osstream operator`, as processes, against a real API server and a real
//! registry. The operator always runs under the ServiceAccount that `install` gives it.

mod bootc_streams;
mod crds;
mod harness;
mod hosted;
mod install;
mod lifecycle;
mod pool_images;
mod release;
mod upstream_suites;
