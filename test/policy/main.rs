//! The policies on metadata alone. test/simulation runs them over time.

#![cfg(test)]

mod adaptive;
mod bin_pack;
mod due;
mod files;
mod major;
mod properties;
mod reorganize;
mod settings;
mod tiered;
mod worth;
