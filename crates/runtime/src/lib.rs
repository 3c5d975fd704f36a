//! What the controllers share.
