//! A regular expression that is searched in a body as it comes, so that the body need not be kept.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use regex_automata::Input;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};

const MAX_COMPILED_BYTES: usize = 10 << 20;
/// The cache size of one search, unless the pattern is so large that it needs more.
const CACHE_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub struct Pattern(Arc<(String, DFA)>);

/// Bytes that are not UTF-8 count as U+FFFD.
pub struct PatternSearch {
    pattern: Pattern,
    cache: Cache,
    /// `None` if the automaton gave up, which it is configured never to do.
    state: Option<LazyStateID>,
    decoder: encoding_rs::Decoder,
}

impl Pattern {
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        let mut search = self.search();
        search.feed(bytes);
        search.finish()
    }

    pub fn search(&self) -> PatternSearch {
        let dfa = &self.0.1;
        let mut cache = dfa.create_cache();
        let state = dfa.start_state_forward(&mut cache, &Input::new("")).ok();
        let decoder = encoding_rs::UTF_8.new_decoder_without_bom_handling();
        PatternSearch { pattern: self.clone(), cache, state, decoder }
    }
}

impl PatternSearch {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.advance(bytes, false);
    }

    /// Whether the pattern is in all that was fed.
    pub fn finish(mut self) -> bool {
        self.advance(&[], true);
        let dfa = &self.pattern.0.1;
        self.state.is_some_and(|state| {
            state.is_match()
                || dfa.next_eoi_state(&mut self.cache, state).is_ok_and(|end| end.is_match())
        })
    }

    fn advance(&mut self, bytes: &[u8], is_last: bool) {
        let room = self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default();
        let mut text = String::with_capacity(room);
        // There is room for all of it.
        let _ = self.decoder.decode_to_string(bytes, &mut text, is_last);
        let Some(mut state) = self.state.take() else { return };
        let (dfa, mut rest) = (&self.pattern.0.1, text.as_bytes());
        while let [byte, after @ ..] = rest
            && !state.is_match()
        {
            let Ok(next) = dfa.next_state(&mut self.cache, state, *byte) else { return };
            (state, rest) = (next, after);
        }
        self.state = Some(state);
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let compiler = thompson::Config::new()
            .which_captures(WhichCaptures::None)
            .nfa_size_limit(Some(MAX_COMPILED_BYTES));
        let built = DFA::builder()
            .configure(DFA::config().cache_capacity(CACHE_BYTES).skip_cache_capacity_check(true))
            .thompson(compiler)
            .build(&with_ascii_classes(text));
        built.map(|dfa| Self(Arc::new((text.into(), dfa)))).map_err(|error| {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
            // The lines before the last repeat the pattern.
            let cause = causes.last().unwrap_or(&error).to_string();
            let why = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("expected a regular expression: {why}")
        })
    }
}

/// `\d`, `\s`, `\w` and word boundaries know ASCII alone, as in Go.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut written, mut rest) = (String::new(), pattern);
    while let Some((before, after)) = rest.split_once('\\') {
        let boundaries = ["b{start}", "b{end}", "b{start-half}", "b{end-half}", "b", "B", "<", ">"];
        let boundary = boundaries.into_iter().find(|name| after.starts_with(name));
        let length = boundary.map_or(after.chars().next().map_or(0, char::len_utf8), str::len);
        let escape;
        (escape, rest) = after.split_at(length);
        written += before;
        written += &match escape {
            "d" => "[0-9]".into(),
            "D" => "[^0-9]".into(),
            "s" => "[[:space:]]".into(),
            "S" => "[[:^space:]]".into(),
            "w" => "[[:word:]]".into(),
            "W" => "[[:^word:]]".into(),
            _ if boundary.is_some() => format!("(?-u:\\{escape})"),
            _ => format!("\\{escape}"),
        };
    }
    written + rest
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.0)
    }
}

impl fmt::Debug for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "/{self}/")
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.0 == other.0.0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const BODY_PARTS: [&[u8]; 7] = [b"a", b"1", b" ", b"\n", b"\xc3\xa9", b"\xc3", b"\\w"];

    #[test]
    fn a_wrong_pattern_says_why() {
        let error = "a(b".parse::<Pattern>().unwrap_err();
        assert_eq!(error, "expected a regular expression: unclosed group");
    }

    #[test]
    fn a_search_outlasts_its_cache() {
        let pattern: Pattern = "^[ab]*a[ab]{14}c$".parse().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let noise: String = (0..20_000).map(|_| if random.bool() { 'a' } else { 'b' }).collect();
        let found = ["a", "b"].map(|x| pattern.is_in(format!("{noise}{x}{:b<14}c", "").as_bytes()));
        assert_eq!(found, [true, false]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_split_of_a_body_gives_what_another_engine_finds_in_the_whole(
            pattern in r"(\(\?[ms]\))?\^?((a|é|\.|\\[dDsSwW]|\[\^\\w \]|\\\\w)[*+?]?|\\b){1,4}\$?",
            parts in prop::collection::vec(prop::sample::select(BODY_PARTS.to_vec()), 0..8),
            step in 1..4usize,
        ) {
            let (body, ours) = (parts.concat(), pattern.parse::<Pattern>().unwrap());
            let mut search = ours.search();
            body.chunks(step).for_each(|chunk| search.feed(chunk));
            let other = regex_lite::Regex::new(&pattern).unwrap();
            prop_assert_eq!(search.finish(), other.is_match(&String::from_utf8_lossy(&body)));
        }
    }
}
