//! Headers of an HTTP/1 answer that the probe can read and some client cannot.

use super::facts::Facts;
use crate::client::wire::{HeadLimits, HeadOddity};
use crate::model::observation::end_of_head;
use crate::model::text::list;
use crate::model::{Code, Finding, PerClient, Verdict};

pub fn refused(facts: &Facts<'_>) -> Option<Finding> {
    facts.seen.answer()?;
    let first = Some(&facts.seen.traffic.first).filter(|first| first.starts_with(b"HTTP/1."))?;
    let head = &first[..end_of_head(first)?];
    let lines: Vec<&[u8]> = head.split_inclusive(|byte| *byte == b'\n').collect();
    let fields = &lines[1..lines.len() - 1];
    let (mut verdicts, mut evidence) = (PerClient::PASS, Vec::new());
    let mut note = |own: PerClient<Verdict>, what: String| {
        if own != PerClient::PASS && !evidence.contains(&what) {
            verdicts = verdicts.worst(own);
            evidence.push(what);
        }
    };
    for oddity in fields.iter().flat_map(|line| oddities(line)) {
        note(
            facts.check.workload.choice.by_profile(|profile| (profile.wire.answer)(oddity)),
            describe(oddity).into(),
        );
    }
    let over = |size: usize, limit: fn(&HeadLimits) -> usize| {
        facts.check.workload.choice.by_profile(|profile| {
            match size > limit(&profile.wire.head_limits) {
                true => Verdict::Fail,
                false => Verdict::Pass,
            }
        })
    };
    let longest = fields.iter().map(|line| line.len()).max().unwrap_or_default();
    note(over(fields.len(), |limits| limits.fields), format!("it has {} headers", fields.len()));
    note(over(longest, |limits| limits.line_bytes), format!("one header has {longest} bytes"));
    note(over(head.len(), |limits| limits.bytes), format!("its headers have {} bytes", head.len()));
    let refusers = list(verdicts.with(Verdict::Fail));
    let summary = format!("The response headers are non-standard, and are rejected by {refusers}.");
    (!evidence.is_empty()).then(|| {
        Finding::by_client(Code::HttpMalformed, verdicts, facts.check.workload.choice, summary)
            .evidence_from(evidence)
            .fix("Correct the headers on the server, or on the proxy that adds them.")
    })
}

fn oddities(line: &[u8]) -> impl Iterator<Item = HeadOddity> {
    let text = line.strip_suffix(b"\r\n");
    let is_token = |byte: &u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte);
    let is_control = |byte: &u8| byte.is_ascii_control() && *byte != b'\t';
    let line = text.unwrap_or(&line[..line.len() - 1]);
    let own =
        match line.iter().position(|byte| *byte == b':').map(|at| (&line[..at], &line[at + 1..])) {
            _ if line.contains(&0) => Some(HeadOddity::NulInValue),
            _ if matches!(line, [b' ' | b'\t', ..]) => Some(HeadOddity::FoldedLine),
            None => Some(HeadOddity::NoColon),
            Some((name, _))
                if name.is_empty() || !name.iter().all(|c| is_token(c) || *c == b' ') =>
            {
                Some(HeadOddity::InvalidName)
            }
            Some((_, value)) if value.iter().any(is_control) => Some(HeadOddity::ControlInValue),
            Some((name, _)) if name.contains(&b' ') => Some(HeadOddity::SpaceInName),
            Some((name, value)) if name.eq_ignore_ascii_case(b"transfer-encoding") => {
                match &value.trim_ascii().to_ascii_lowercase()[..] {
                    b"chunked" => None,
                    b"identity" => Some(HeadOddity::IdentityEncoding),
                    _ => Some(HeadOddity::OtherEncoding),
                }
            }
            Some(_) => None,
        };
    own.into_iter().chain(text.is_none().then_some(HeadOddity::BareLineFeed))
}

fn describe(oddity: HeadOddity) -> &'static str {
    match oddity {
        HeadOddity::BareLineFeed => "a line ends in LF, without CR",
        HeadOddity::FoldedLine => "a header continues on an indented line",
        HeadOddity::NoColon => "a line has no colon",
        HeadOddity::SpaceInName => "a header's name has a space",
        HeadOddity::InvalidName => "a header's name is empty, or has a forbidden character",
        HeadOddity::ControlInValue => "a header's value has a control character",
        HeadOddity::NulInValue => "a header has a NUL byte",
        HeadOddity::IdentityEncoding => "it has Transfer-Encoding: identity",
        HeadOddity::OtherEncoding => "it has a Transfer-Encoding other than chunked",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnose::fixture::Case;
    use crate::model::Client;

    fn verdicts(lines: &[u8]) -> PerClient<Verdict> {
        let head = [b"HTTP/1.1 200 OK\r\n", lines, b"\r\nno colon in the body\r\n\r\n"].concat();
        let case = Case::direct("http://a.test").answers("200").received(&head);
        refused(&case.facts()).map_or(PerClient::PASS, |finding| finding.verdicts)
    }

    #[test]
    fn python_reads_99_headers_and_no_more() {
        assert_eq!(verdicts(&b"X: a\r\n".repeat(99)), PerClient::PASS);
        let over = verdicts(&b"X: a\r\n".repeat(100));
        assert_eq!(Vec::from_iter(over.with(Verdict::Fail)), [Client::Python]);
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_line_without_a_colon_fails_go_among_any_others(
            others in "([a: \t\0]{1,6}\r?\n){0,4}",
        ) {
            assert_eq!(verdicts(format!("{others}a\r\n").as_bytes())[Client::Go], Verdict::Fail);
        }
    }
}
