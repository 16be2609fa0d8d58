//! Pasted characters that are valid YAML, and so silently become part of a key or a value.

use std::path::Path;

use super::pasted::{self, NO_BREAK_SPACES, TYPOGRAPHIC_QUOTES, ZERO_WIDTH};
use super::tree::Node;
use super::{Error, yaml};

/// For a file that is used as it is, since the characters may be intended.
pub fn warning(file: &Path, text: &str) -> Option<Error> {
    let may_have_some = text.contains(TYPOGRAPHIC_QUOTES) || text.contains(is_invisible);
    let documents = may_have_some.then(|| yaml::parse_all::<Node>(file, text).ok())??;
    documents.iter().find_map(|document| check_values(file, document).err())
}

/// Refuses the first such value at or below `node`.
pub fn check_values(file: &Path, node: &Node) -> Result<(), Error> {
    let text = node.text().unwrap_or_default();
    let why = if text.starts_with(TYPOGRAPHIC_QUOTES) && text.ends_with(TYPOGRAPHIC_QUOTES) {
        "this value is in typographic quotes, which YAML reads as part of it; use plain \" or '"
    } else if text.starts_with(is_invisible) || text.ends_with(is_invisible) {
        "this value starts or ends with a no-break space or an invisible character; type it again"
    } else {
        return children(node).try_for_each(|child| check_values(file, child));
    };
    Err(Error::at(file, node.line, why))
}

/// Refuses the first such key at or below `node`.
pub fn check_keys(file: &Path, node: &Node) -> Result<(), Error> {
    let is_damaged = |key: &str| key.contains(is_invisible) && pasted::trim(key) != key;
    if let Some((_, line, _)) = node.entries().iter().find(|(key, ..)| is_damaged(key)) {
        let why = "this key starts or ends with a no-break space or an invisible character, as \
                   pasted from a wiki or a chat; type the line again";
        return Err(Error::at(file, *line, why));
    }
    children(node).try_for_each(|child| check_keys(file, child))
}

fn children(node: &Node) -> impl Iterator<Item = &Node> {
    node.items().iter().chain(node.entries().iter().map(|(.., value)| value))
}

fn is_invisible(c: char) -> bool {
    NO_BREAK_SPACES.contains(&c) || ZERO_WIDTH.contains(&c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_ends_of_a_value_count() {
        let warning = |text| warning("a".as_ref(), text).map(|error| error.to_string());
        assert!(warning("a: b\nc: [d, „e“]").unwrap().contains("line 2: this value is in typo"));
        assert!(warning("a:\n- b\u{a0}").unwrap().contains("line 2: this value starts or ends"));
        assert_eq!(warning("# “a”\nb: “c” isn’t\u{a0}d\ne: |\n  f: “g”\n"), None);
    }
}
