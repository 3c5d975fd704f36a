//! Makes text from outside fit where it is shown or stored.

/// At most so many bytes.
pub fn cut(text: &str, bytes: usize) -> &str {
    text.split_at(text.floor_char_boundary(bytes)).0
}

/// So many characters, and an ellipsis if there are more.
pub fn abridged(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", cut(text, end)),
        None => text.into(),
    }
}

/// One line, which can neither steer a terminal nor start a line of its own in a log.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
