//! Keeps secrets out of the short fields of an answer that findings quote.

use std::collections::HashSet;

use crate::model::Secret;

/// This many bytes in a row of a secret count as the secret.
const PART_BYTES: usize = 8;
/// Hiding a secret of a few letters would garble the text, and so give the secret away.
const SHORTEST_SECRET: usize = 4;
/// More than a finding quotes.
const LONGEST_FIELD: usize = 1024;

/// Removes the text inside double quotes, which is where a field has free text.
pub fn without_quoted_text(field: &str) -> String {
    let field = field.replace("\\\\", "").replace("\\\"", "");
    let parts = field.split('"').enumerate();
    let parts = parts.map(|(at, part)| if at % 2 == 0 { part } else { "…" });
    parts.collect::<Vec<_>>().join("\"")
}

/// Hides each secret, and each longer part of one.
pub fn without_secrets(field: &str, secrets: &[Secret]) -> String {
    let field = &field[..field.floor_char_boundary(LONGEST_FIELD)];
    let mut is_hidden = vec![false; field.len()];
    for secret in secrets.iter().map(Secret::as_ref).filter(|s| s.len() >= SHORTEST_SECRET) {
        let length = secret.len().min(PART_BYTES);
        let in_field: HashSet<&[u8]> = field.as_bytes().windows(length).collect();
        let shared: HashSet<_> = secret.windows(length).filter(|p| in_field.contains(p)).collect();
        for (at, part) in field.as_bytes().windows(length).enumerate() {
            if shared.contains(part) {
                is_hidden[at..at + length].fill(true);
            }
        }
    }
    let mut shown = String::new();
    for (at, c) in field.char_indices() {
        if !is_hidden[at] {
            shown.push(c);
        } else if !shown.ends_with("***") {
            shown += "***";
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_is_emptied_even_where_it_holds_quotes_or_has_no_end() {
        let field = r#"gw; error=denied; details="bad \"key\" \\"; next="open"#;
        assert_eq!(without_quoted_text(field), r#"gw; error=denied; details="…"; next="…"#);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_longer_part_of_a_secret_is_hidden_and_nothing_else(
            before in "[A-Zé ]{0,9}",
            part in "[a-z0-9]{8,20}",
            rest in "[a-z=;]{0,9}",
        ) {
            let secrets = [Secret::new(format!("{rest}{part}{rest}")), Secret::new("A")];
            let shown = without_secrets(&format!("{before}{part}{before}"), &secrets);
            assert_eq!(shown, format!("{before}***{before}"));
        }
    }
}
