//! The decisions of the unattended service, on a clock that the tests set.

#![cfg(test)]

mod backoff;
mod queue;
mod requests;
mod rules;
