//! The report viewer, installed from its chart.

mod access;
mod browser;
mod chart;
mod interfaces;
mod notifications;
