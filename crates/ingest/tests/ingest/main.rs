//! Reads files as users have them, and checks the model that comes out.

mod examples;
mod real_dumps;
