//! What an evaluation may ask of the outside world, and the answers it was given.
