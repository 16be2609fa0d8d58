//! Finds the certificates that a file was meant to hold, however it was mangled, and names what
//! happened to each.

use std::ops::Range;

use base64::Engine as _;

use super::built_in;
use super::damage::DamageKind;
use super::pem::BASE64;
use crate::model::text::excerpt;
use crate::pki::der::{self, Reader, SEQUENCE, explicit};
use crate::pki::shape;

const BEGIN: &[u8] = b"-----BEGIN CERTIFICATE-----";
const END: &[u8] = b"-----END CERTIFICATE-----";
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
const PKCS7_SIGNED_DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02";
const SERVER_AUTH: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];
const ANY_PURPOSE: &[u8] = &[0x55, 29, 37, 0];
/// How many encodings, one inside another, are looked through.
const DEEPEST: usize = 3;
/// How many certificates, or remains of them, are taken from one file.
const MOST_PIECES: usize = 50_000;

#[derive(Default)]
pub struct Found {
    pub pieces: Vec<Piece>,
    pub other_blocks: Vec<String>,
    /// It is nothing but sound certificates and plain text between them.
    pub flawless: bool,
}

/// A certificate, or what is left of one.
pub struct Piece {
    pub offset: usize,
    pub der: Vec<u8>,
    pub flaw: Option<DamageKind>,
}

/// A BEGIN or END marker, in whatever shape.
struct PemMarker {
    begins: bool,
    label: String,
    /// With its hyphens.
    span: Range<usize>,
}

pub fn scan(bytes: &[u8]) -> Found {
    scan_at(bytes, 0)
}

fn scan_at(bytes: &[u8], depth: usize) -> Found {
    let mut found = Found { flawless: true, ..Found::default() };
    let mut markers = markers(bytes).peekable();
    let mut done = 0;
    while let Some(begin) = markers.next().filter(|_| found.pieces.len() < MOST_PIECES) {
        if !begin.begins {
            found.headless(bytes, done, &begin, depth);
            done = begin.span.end;
            continue;
        }
        found.between_blocks(bytes, done..begin.span.start, depth);
        let end = markers.next_if(|marker| !marker.begins);
        let body_end = end.as_ref().or(markers.peek()).map_or(bytes.len(), |next| next.span.start);
        // Glued markers share their hyphens.
        let body = begin.span.end..body_end.max(begin.span.end);
        done = end.as_ref().map_or(body.end, |end| end.span.end);
        found.block(&Block { bytes, begin, body, end }, depth);
    }
    found.between_blocks(bytes, done..bytes.len(), depth);
    found.flawless &=
        found.other_blocks.is_empty() && found.pieces.iter().all(|p| p.flaw.is_none());
    found
}

struct Block<'a> {
    bytes: &'a [u8],
    begin: PemMarker,
    body: Range<usize>,
    end: Option<PemMarker>,
}

impl Found {
    fn block(&mut self, block: &Block<'_>, depth: usize) {
        let (label, offset) = (block.begin.label.as_str(), block.begin.span.start);
        let body = &block.bytes[block.body.clone()];
        let is_certificate =
            block.end.iter().chain([&block.begin]).any(PemMarker::is_a_certificates);
        if block.is_commented_out() {
            self.flawless = false;
            return;
        }
        let regular = regular_base64(body);
        let is_regular = regular.is_some();
        let mut data = regular.unwrap_or_else(|| loose_base64(body));
        let whole = built_in::find(&data).map(|(der, _)| der).or_else(|| shape::certificate(&data));
        if let Some(length) = whole.map(<[u8]>::len) {
            let trailer = data.split_off(length);
            if label == "TRUSTED CERTIFICATE" && !is_trusted_for_servers(&trailer) {
                return self.other(label);
            }
            let flaw =
                block.flaw(is_regular).or((!trailer.is_empty()).then_some(DamageKind::StrayText));
            return self.pieces.push(Piece { offset, der: data, flaw });
        }
        let wrapped = if contains(&data, PKCS7_SIGNED_DATA) {
            DamageKind::Pkcs7
        } else {
            DamageKind::Base64Twice
        };
        if (is_certificate || wrapped == DamageKind::Pkcs7)
            && self.unwrap(&data, offset, &wrapped, depth)
        {
            return;
        }
        if !is_certificate {
            return self.other(label);
        }
        let is_short = Reader(&data).enter_remains().is_some() && der::sequence(&data).is_none();
        let flaw = if is_short || block.end.is_none() {
            DamageKind::Truncated
        } else {
            DamageKind::Corrupt
        };
        self.pieces.push(Piece { offset, der: data, flaw: Some(flaw) });
    }

    /// The text before an END marker that nothing began.
    fn headless(&mut self, bytes: &[u8], from: usize, end: &PemMarker, depth: usize) {
        let before = self.pieces.len();
        self.between_blocks(bytes, from..end.span.start, depth);
        let is_meant = end.is_a_certificates() && !is_comment(line_before(bytes, end));
        if is_meant && self.pieces.len() == before {
            let flaw = Some(DamageKind::Truncated);
            self.pieces.push(Piece { offset: end.span.start, der: Vec::new(), flaw });
        }
    }

    /// Text between blocks is a comment, unless a certificate hides in it.
    fn between_blocks(&mut self, bytes: &[u8], range: Range<usize>, depth: usize) {
        let (offset, text) = (range.start, bytes.get(range).unwrap_or_default());
        self.flawless &= !contains(text, b"-----BEGIN ");
        if contains(text, b"-\0-\0-\0") {
            let narrow: Vec<u8> = text.iter().copied().filter(|byte| *byte != 0).collect();
            let start = offset + (text.len() - text.trim_ascii_start().len());
            if self.unwrap(&narrow, start, &DamageKind::Utf16, depth) {
                return;
            }
        }
        if !self.binary(text, offset) {
            self.bare_base64(text, offset, depth);
        }
    }

    fn binary(&mut self, bytes: &[u8], offset: usize) -> bool {
        let before = self.pieces.len();
        let mut flaw = None;
        let mut at = 0;
        while let Some(skip) =
            bytes[at..].windows(2).position(|w| matches!(w, [SEQUENCE, 0x81..=0x83]))
        {
            at += skip;
            let Some(cert) = shape::certificate(&bytes[at..]) else {
                at += 1;
                continue;
            };
            let flaw = flaw.get_or_insert_with(|| {
                if contains(&bytes[..at], PKCS7_SIGNED_DATA) {
                    DamageKind::Pkcs7
                } else {
                    DamageKind::Der
                }
            });
            self.pieces.push(Piece {
                offset: offset + at,
                der: cert.to_vec(),
                flaw: Some(flaw.clone()),
            });
            at += cert.len();
        }
        self.pieces.len() > before
    }

    /// Runs of base64 without markers: a certificate's bare body, or a whole file encoded again.
    fn bare_base64(&mut self, text: &[u8], offset: usize, depth: usize) {
        const SHORTEST_FIRST_LINE: usize = 40;
        let mut run: Option<(usize, Vec<u8>)> = None;
        let mut at = offset;
        let words = text.split(|byte| byte.is_ascii_whitespace() || b"\"'".contains(byte));
        for word in words.chain([&b"."[..]]) {
            let is_base64 = word.iter().all(|byte| is_digit(*byte) || *byte == b'=');
            if is_base64 && (run.is_some() || word.len() >= SHORTEST_FIRST_LINE) {
                run.get_or_insert((at, Vec::new())).1.extend(word);
            }
            if let Some((start, digits)) = run.take_if(|_| !is_base64 || word.ends_with(b"=")) {
                let data = loose_base64(&digits);
                let flaw = if data.first() == Some(&SEQUENCE) {
                    DamageKind::NoMarkers
                } else {
                    DamageKind::Base64Twice
                };
                self.unwrap(&data, start, &flaw, depth);
            }
            at += word.len() + 1;
        }
    }

    /// Takes the certificates from the inside of an encoding.
    fn unwrap(&mut self, inside: &[u8], offset: usize, flaw: &DamageKind, depth: usize) -> bool {
        let pieces = if depth < DEEPEST { scan_at(inside, depth + 1).pieces } else { Vec::new() };
        let any = !pieces.is_empty();
        let wrapped = |piece: Piece| Piece { offset, der: piece.der, flaw: Some(flaw.clone()) };
        self.pieces.extend(pieces.into_iter().map(wrapped));
        any
    }

    fn other(&mut self, label: &str) {
        if self.other_blocks.len() < 8 && !self.other_blocks.iter().any(|known| known == label) {
            self.other_blocks.push(label.into());
        }
    }
}

impl Block<'_> {
    /// What is wrong with the text around a certificate that is itself whole.
    fn flaw(&self, is_regular: bool) -> Option<DamageKind> {
        let body = &self.bytes[self.body.clone()];
        let before = line_before(self.bytes, &self.begin);
        let Some(end) = &self.end else { return Some(DamageKind::NoEnd) };
        let after = &self.bytes[end.span.end..];
        let after = &after[..after.iter().take(80).take_while(|byte| **byte != b'\n').count()];
        let exact =
            self.bytes[self.begin.span.clone()] == *BEGIN && self.bytes[end.span.clone()] == *END;
        let ends_its_lines = matches!(body, [b'\n', .., b'\n'] | [b'\r', b'\n', .., b'\n']);
        if exact
            && is_regular
            && ends_its_lines
            && before.is_empty()
            && matches!(after, b"" | b"\r")
        {
            return None;
        }
        let inner_lines = || body.trim_ascii().split(|byte| *byte == b'\n');
        Some(match before {
            _ if contains(body, b"\\n") => DamageKind::EscapedNewlines,
            _ if !body.contains(&b'\n') && body.contains(&b'\r') => DamageKind::CarriageReturns,
            _ if !body.trim_ascii().contains(&b'\n') && !ends_its_lines => DamageKind::Folded,
            BYTE_ORDER_MARK => DamageKind::ByteOrderMark,
            [_, ..] if before.trim_ascii().is_empty() => DamageKind::Indented,
            _ if self.begin.label != "CERTIFICATE" => DamageKind::Label(excerpt(&self.begin.label)),
            _ if before.ends_with(b"-")
                || after.starts_with(b"BEGIN")
                || contains(after, b"-BEGIN") =>
            {
                DamageKind::Glued
            }
            _ if !exact => DamageKind::Markers,
            [_, ..] => DamageKind::Glued,
            _ if !after.trim_ascii().is_empty() => DamageKind::Glued,
            _ if body.ends_with(b" ") || body.ends_with(b"\t") => DamageKind::Indented,
            _ if !body.ends_with(b"\n") => DamageKind::Glued,
            _ if body.iter().any(|byte| !is_digit(*byte) && !b"= \t\r\n".contains(byte)) => {
                DamageKind::StrayText
            }
            _ if inner_lines().any(|line| line.trim_ascii().is_empty()) => DamageKind::BlankLine,
            _ if body.ends_with(b"\n\n") || body.starts_with(b"\n\n") => DamageKind::BlankLine,
            _ => DamageKind::StrayText,
        })
    }

    /// Taken out on purpose, or only mentioned in a comment.
    fn is_commented_out(&self) -> bool {
        let mut later_lines = self.bytes[self.body.clone()].split(|byte| *byte == b'\n').skip(1);
        is_comment(line_before(self.bytes, &self.begin))
            && later_lines.all(|line| is_comment(line) || line.trim_ascii().is_empty())
    }
}

impl PemMarker {
    fn is_a_certificates(&self) -> bool {
        self.label.ends_with("CERTIFICATE") && !self.label.starts_with("ATTRIBUTE")
    }
}

/// What stands before the marker on its line, up to a length that tells enough.
fn line_before<'a>(bytes: &'a [u8], marker: &PemMarker) -> &'a [u8] {
    let before = &bytes[..marker.span.start];
    &before[before.len() - before.iter().rev().take(200).take_while(|b| **b != b'\n').count()..]
}

fn is_comment(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"#")
}

fn markers(bytes: &[u8]) -> impl Iterator<Item = PemMarker> {
    // Word processors turn hyphens into dashes, whose UTF-8 consists of these bytes.
    let is_dash = |byte: &u8| matches!(byte, b'-' | 0xe2 | 0x80 | 0x90..=0x95);
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let start = at + memchr::memchr2(b'-', 0xe2, &bytes[at..])?;
            at = start + bytes[start..].iter().take_while(|byte| is_dash(byte)).count();
            let is_wording =
                |byte: &&u8| byte.is_ascii_alphanumeric() || b" #\n\xc2\xa0".contains(byte);
            let wording =
                &bytes[at..at + bytes[at..].iter().take(48).take_while(is_wording).count()];
            // A marker that lacks its closing hyphens ends with its line.
            let is_closed =
                bytes.get(at + wording.len()).is_some_and(is_dash) && !wording.ends_with(b"\n");
            let wording =
                if is_closed { wording } else { wording.split(|b| *b == b'\n').next()? };
            let words = String::from_utf8_lossy(wording).to_ascii_uppercase();
            let mut words = words.split_whitespace();
            let begins = match words.next() {
                Some("BEGIN") if !wording.starts_with(b"\n") => true,
                Some("END") if !wording.starts_with(b"\n") => false,
                _ => continue,
            };
            let label = words.collect::<Vec<_>>().join(" ");
            at += wording.len();
            let end = at + bytes[at..].iter().take_while(|byte| is_dash(byte)).count();
            return Some(PemMarker { begins, label, span: start..end });
        }
    })
}

/// Lines of base64 and nothing else.
fn regular_base64(body: &[u8]) -> Option<Vec<u8>> {
    let (mut digits, mut start) = (Vec::with_capacity(body.len()), 0);
    for end in memchr::memchr_iter(b'\n', body) {
        let line = body[start..end].strip_suffix(b"\r").unwrap_or(&body[start..end]);
        if line.is_empty() && !digits.is_empty() {
            return None;
        }
        digits.extend_from_slice(line);
        start = end + 1;
    }
    digits.extend_from_slice(&body[start..]);
    let starts_at_once = !body.starts_with(b"\n\n") && !body.starts_with(b"\r\n\r\n");
    BASE64.decode(digits).ok().filter(|_| starts_at_once)
}

/// Whatever decodes once escapes, headers and other strays are left out.
fn loose_base64(body: &[u8]) -> Vec<u8> {
    let mut digits = Vec::with_capacity(body.len());
    for line in body.split(|byte| *byte == b'\n').filter(|line| !line.contains(&b':')) {
        let is_escape = |at: usize| at > 0 && line[at - 1] == b'\\' && b"nrt".contains(&line[at]);
        digits.extend(
            (0..line.len()).filter(|at| is_digit(line[*at]) && !is_escape(*at)).map(|at| line[at]),
        );
    }
    digits.truncate(digits.len() - usize::from(digits.len() % 4 == 1));
    digits.resize(digits.len().next_multiple_of(4), b'=');
    BASE64.decode(digits).unwrap_or_default()
}

/// OpenSSL's TRUSTED CERTIFICATE may carry lists of the purposes that it is and is not for.
fn is_trusted_for_servers(settings: &[u8]) -> bool {
    let mut lists = der::sequence(settings).unwrap_or_default();
    let for_servers =
        |mut list: Reader<'_>| list.any(|p| [SERVER_AUTH, ANY_PURPOSE].contains(&p.body));
    lists.enter(SEQUENCE).is_none_or(for_servers)
        && !lists.enter(explicit(0)).is_some_and(for_servers)
}

fn is_digit(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/'
}

fn contains(bytes: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(bytes, part).is_some()
}
