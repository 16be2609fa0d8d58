//! What the lengths of the first encrypted records suggest. A server sends session tickets and
//! HTTP/2 settings whether or not it ever answers the request.

use crate::trace::facts::EncryptedAnswer;

const MOST_RECORDS: usize = 16;
/// What encryption adds to a record. Java pads by 16.
const TLS13_OVERHEADS: [usize; 2] = [17, 33];
/// With AES-GCM and with ChaCha20, the only ciphers that HTTP/2 allows.
const TLS12_OVERHEADS: [usize; 2] = [24, 16];

const SHORTEST_TICKET: usize = 50;
const LONGEST_TICKET: usize = 4096;
/// OpenSSL pads its tickets to this, so two may differ by one block.
const TICKET_BLOCK: usize = 16;

const PREFACE: usize = 24;
const FRAME_HEADER: usize = 9;
const SETTING: usize = 6;
const MOST_SETTINGS: usize = 8;
const WINDOW_UPDATE: usize = 13;
/// Empty settings, their acknowledgement, and a response with only a status and a date.
const SETTINGS_AND_RESPONSE: usize = 50;
/// A settings acknowledgement (9), WINDOW_UPDATE or RST_STREAM (13), PING or GOAWAY (17), or two.
const CONTROL_FRAMES: [usize; 7] = [9, 13, 17, 18, 22, 26, 30];

/// The application's records, from the end of the handshake.
#[derive(Default)]
pub struct FirstRecords {
    pub is_tls13: bool,
    pub offers_http2: bool,
    sent: Vec<usize>,
    received: Vec<usize>,
    /// The client sent a record between the server's first two, so each may be a response.
    took_turns: bool,
}

impl FirstRecords {
    pub fn add_sent(&mut self, length: usize) {
        self.took_turns |= self.received.len() == 1;
        self.sent.extend((self.sent.len() < MOST_RECORDS).then_some(length));
    }

    pub fn add_received(&mut self, length: usize) {
        self.received.extend((self.received.len() < MOST_RECORDS).then_some(length));
    }

    pub fn is_control_frame(&self, length: usize) -> bool {
        let contents = self.overheads().map(|overhead| length.saturating_sub(overhead));
        self.offers_http2 && contents.iter().any(is_control)
    }

    pub fn answer(&self) -> EncryptedAnswer {
        let sent = self.overheads().map(|overhead| without(overhead, &self.sent));
        let is_http2 = self.offers_http2 && sent.iter().flatten().any(is_control);
        let may_be_idle = is_http2 && sent.iter().any(|lengths| has_no_request(lengths));
        let after_tickets = self.overheads().map(|overhead| {
            let mut received = without(overhead, &self.received);
            received.drain(..self.tickets(&received, is_http2));
            received
        });
        // Settings that came with the handshake are not in the list.
        let is_setup = |rest: &&Vec<usize>| {
            rest.is_empty() || is_http2 && (are_settings(rest) || rest.iter().all(is_control))
        };
        let setup = after_tickets.iter().find(is_setup).map(Vec::as_slice);
        match (&self.received[..], setup) {
            _ if !(1..MOST_RECORDS).contains(&self.received.len()) => EncryptedAnswer::Response,
            (_, Some([only])) if *only >= SETTINGS_AND_RESPONSE => EncryptedAnswer::Unclear,
            (_, Some(_)) if may_be_idle => EncryptedAnswer::Unclear,
            (_, Some(_)) => EncryptedAnswer::Setup,
            ([only], _) if self.may_be_ticket(*only) => EncryptedAnswer::Unclear,
            _ => EncryptedAnswer::Response,
        }
    }

    /// How many of the first records are session tickets. OpenSSL and rustls send two alike.
    fn tickets(&self, received: &[usize], is_http2: bool) -> usize {
        let [first, second, ..] = *received else { return 0 };
        let is_padded = first % 8 == 1 && first.abs_diff(second) == TICKET_BLOCK;
        if !self.may_be_ticket(first) {
            0
        } else if (first == second || is_padded) && (is_http2 || !self.took_turns) {
            2
        } else {
            // In HTTP/2 no response comes before the settings.
            usize::from(is_http2 && second > FRAME_HEADER && is_settings(second))
        }
    }

    fn may_be_ticket(&self, length: usize) -> bool {
        self.is_tls13 && (SHORTEST_TICKET..=LONGEST_TICKET).contains(&length)
    }

    fn overheads(&self) -> [usize; 2] {
        if self.is_tls13 { TLS13_OVERHEADS } else { TLS12_OVERHEADS }
    }
}

fn without(overhead: usize, lengths: &[usize]) -> Vec<usize> {
    lengths.iter().map(|length| length.saturating_sub(overhead)).collect()
}

/// As on an unused gRPC channel. A short request can have the same length as settings.
fn has_no_request(sent: &[usize]) -> bool {
    match sent {
        [PREFACE, rest @ ..] => are_settings(rest),
        [first, rest @ ..] => {
            is_settings(first.saturating_sub(PREFACE)) && rest.iter().all(is_control)
        }
        [] => true,
    }
}

fn are_settings(lengths: &[usize]) -> bool {
    matches!(lengths, [first, rest @ ..] if is_settings(*first) && rest.iter().all(is_control))
}

/// A SETTINGS frame, which a WINDOW_UPDATE and an acknowledgement may follow in the same record.
fn is_settings(length: usize) -> bool {
    let others = [0, WINDOW_UPDATE, FRAME_HEADER, WINDOW_UPDATE + FRAME_HEADER];
    let mut bodies = others.iter().filter_map(|other| length.checked_sub(FRAME_HEADER + other));
    bodies.any(|body| body % SETTING == 0 && body / SETTING <= MOST_SETTINGS)
}

fn is_control(length: &usize) -> bool {
    CONTROL_FRAMES.contains(length)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// TLS 1.3, with the length of each record's content: positive if sent, negative if received.
    fn answer(offers_http2: bool, turns: &[isize]) -> EncryptedAnswer {
        let mut records = FirstRecords { is_tls13: true, offers_http2, ..Default::default() };
        for turn in turns {
            match turn.unsigned_abs() + 17 {
                length if *turn > 0 => records.add_sent(length),
                length => records.add_received(length),
            }
        }
        records.answer()
    }

    #[test]
    fn two_tickets_are_no_response() {
        assert_eq!(answer(false, &[80, -265, -265]), EncryptedAnswer::Setup);
        assert_eq!(answer(true, &[80, -265, -249]), EncryptedAnswer::Setup);
        assert_eq!(answer(false, &[80, -265, -265, -38]), EncryptedAnswer::Response);
        assert_eq!(answer(false, &[80, -120, 80, -120]), EncryptedAnswer::Response);
        assert_eq!(answer(false, &[80, -120, -104]), EncryptedAnswer::Response);
    }

    #[test]
    fn one_short_record_may_be_either() {
        assert_eq!(answer(false, &[80, -200]), EncryptedAnswer::Unclear);
        assert_eq!(answer(false, &[80, -9000]), EncryptedAnswer::Response);
    }

    #[test]
    fn http2_settings_are_no_response_to_a_request() {
        assert_eq!(answer(true, &[64, 41, -39, 9, -22, 13]), EncryptedAnswer::Setup);
        assert_eq!(answer(true, &[24, 27, 13, 38, -57, -57, -49, 9]), EncryptedAnswer::Setup);
        assert_eq!(answer(true, &[64, 41, -520, -40, 9, -9]), EncryptedAnswer::Setup);
        assert_eq!(answer(true, &[64, 41, -39, 9, -22, -34]), EncryptedAnswer::Response);
        assert_eq!(answer(true, &[64, 41, -265, -265, 9, -17]), EncryptedAnswer::Setup);
        assert_eq!(answer(true, &[64, 41, -265, -265, -52, 9]), EncryptedAnswer::Unclear);
        // A channel without a request, and a server that chose HTTP/1.1.
        assert_eq!(answer(true, &[24, 9, -15, 9, -9]), EncryptedAnswer::Unclear);
        assert_eq!(answer(true, &[80, -57, -57, -39]), EncryptedAnswer::Response);
    }
}
