//! Settings that a registered policy has of its own.

use std::ops::RangeInclusive;

use crate::{Config, ConfigError};

/// A number that a policy takes from the config, where its path is `policy.` and its name.
#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub(super) name: &'static str,
    pub(super) default: f64,
    range: RangeInclusive<f64>,
}

impl Setting {
    /// By custom its name starts with its policy's, as in `ccws.throttle`.
    pub const fn new(name: &'static str, default: f64, range: RangeInclusive<f64>) -> Self {
        Self { name, default, range }
    }

    /// Its value on this GPU.
    pub fn value(&self, config: &Config) -> f64 {
        config.policy.get(self.name).copied().unwrap_or(self.default)
    }
}

/// Refuses a value that is out of range, or that no policy would read.
pub(super) fn check(declared: &[Setting], config: &Config) -> Result<(), ConfigError> {
    for (name, value) in &config.policy {
        let path = format!("`{}{name}`", Config::POLICY_PREFIX);
        let problem = match declared.iter().find(|setting| setting.name == name) {
            Some(Setting { range, .. }) if range.contains(value) => continue,
            Some(Setting { range, .. }) => {
                format!("{path} must be from {} to {}, not {value}", range.start(), range.end())
            }
            None if declared.is_empty() => {
                format!("there is no setting {path}; it needs the program that registers its policy")
            }
            None => {
                let names: Vec<_> = declared.iter().map(|setting| setting.name).collect();
                format!("there is no setting {path}; the policies have {}", names.join(", "))
            }
        };
        return Err(ConfigError::new(problem));
    }
    Ok(())
}
