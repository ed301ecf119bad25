//! Reads files as users have them, and checks the model that comes out.

mod clusters;
mod dumps;
mod examples;
mod faults;
mod forms;
mod objects;
mod pods;
mod quotas;
mod real_dumps;
mod services;
mod snapshot;
mod support;
mod yaml;
