//! The report viewer, installed from its chart.

mod chart;
mod interfaces;
mod notifications;
