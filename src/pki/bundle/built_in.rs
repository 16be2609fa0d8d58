//! Mozilla's roots, as of this build. Most of a usual bundle is these same bytes. Every client is
//! known to load them, so they need no parsing.

use std::sync::LazyLock;

use webpki_root_certs::TLS_SERVER_ROOT_CERTS;

use crate::pki::cert::Cert;

/// Each with the index of its subject.
pub static ROOTS: LazyLock<Vec<(&[u8], u64)>> = LazyLock::new(|| {
    let with_index = |der: &'static [u8]| Some((der, Cert::subject_of_remains(der)?.index()));
    TLS_SERVER_ROOT_CERTS.iter().filter_map(|der| with_index(der)).collect()
});

pub fn find(der: &[u8]) -> Option<(&'static [u8], u64)> {
    ROOTS.iter().find(|(known, _)| *known == der).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Client;
    use crate::pki::content::Conditions;

    #[test]
    fn every_client_can_parse_every_one() {
        assert_eq!(ROOTS.len(), TLS_SERVER_ROOT_CERTS.len());
        for &(der, index) in &*ROOTS {
            let cert = Cert::parse(der).unwrap();
            let conditions = Conditions::of(&cert);
            let faults =
                Client::ALL.into_iter().flat_map(|it| conditions.unparsable_by(it)).count();
            assert_eq!(
                (cert.der, cert.subject.index(), faults),
                (der, index, 0),
                "{}",
                cert.subject
            );
            let mut changed = der.to_vec();
            changed[der.len() / 2] ^= 1;
            assert_eq!((find(der), find(&changed)), (Some((der, index)), None));
        }
    }
}
