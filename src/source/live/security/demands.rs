//! The protection that a definition asks for, apart from the credentials that provide it.

use serde::{Deserialize, Serialize};

use super::sasl::Protection;
use super::{gateway, kerberos, login, native, tls};
use crate::options::Options;

const LEVEL_OPTIONS: [&str; 2] = [native::PROTECTION, gateway::PROTECTION];

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Demands {
    kerberos: bool,
    tls: bool,
    levels: [Option<String>; 2],
}

impl Demands {
    pub(crate) fn of(options: &Options) -> Self {
        let is_on = |switch, on: &str, implied_by: &[&str]| match options.peek(switch) {
            Some(value) => value.trim().eq_ignore_ascii_case(on),
            None => (implied_by.iter()).any(|key| options.peek(key).is_some_and(|v| !v.is_empty())),
        };
        Self {
            kerberos: is_on(kerberos::AUTHENTICATION, "kerberos", &[login::KEYTAB]),
            tls: is_on(tls::ENABLED, "true", &[tls::TRUSTSTORE, tls::KEYSTORE]),
            levels: LEVEL_OPTIONS.map(|key| options.peek(key).map(str::to_lowercase)),
        }
    }

    /// Raises `options` to these demands, and never lowers them.
    #[cfg_attr(not(feature = "ballista"), allow(dead_code))]
    pub(crate) fn impose(&self, options: &mut Options) {
        if self.kerberos {
            options.set(kerberos::AUTHENTICATION, "kerberos");
        }
        if self.tls {
            options.set(tls::ENABLED, "true");
        }
        let weakest = |levels: &str| {
            let levels = levels.to_lowercase();
            levels.split(',').filter_map(Protection::parse).min()
        };
        for (key, levels) in LEVEL_OPTIONS.into_iter().zip(&self.levels) {
            if let Some(levels) = levels
                && weakest(levels) > options.peek(key).and_then(weakest)
            {
                options.set(key, levels);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn options(pairs: &[(&str, &str)]) -> Options {
        let owned = |(key, value): &(&str, &str)| (key.to_string(), value.to_string());
        pairs.iter().map(owned).collect()
    }

    #[test]
    fn the_stronger_of_two_demands_holds() {
        for (asked, own) in [("PRIVACY", "auth,privacy"), ("integrity", "privacy")] {
            let mut own = options(&[(native::PROTECTION, own)]);
            Demands::of(&options(&[(native::PROTECTION, asked)])).impose(&mut own);
            assert_eq!(own.peek(native::PROTECTION), Some("privacy"));
        }
    }

    #[test]
    fn files_imply_protection_and_a_weak_client_removes_none() {
        let off = [
            (kerberos::AUTHENTICATION, "simple"),
            (tls::ENABLED, "false"),
        ];
        let on = [
            (kerberos::AUTHENTICATION, "kerberos"),
            (tls::ENABLED, "true"),
        ];
        let files = [(login::KEYTAB, "/k"), (tls::TRUSTSTORE, "/t")];
        for (asked, own) in [(files, off), (off, on)] {
            let mut own = options(&own);
            Demands::of(&options(&asked)).impose(&mut own);
            assert_eq!(own, options(&on));
        }
    }
}
